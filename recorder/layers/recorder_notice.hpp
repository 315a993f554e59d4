#pragma once

#include <cstdint>

namespace hangtrap::probes {

/// What a recorded process reports about the recorder itself. recorder/reader/recording_gaps.cpp derives the
/// missing evidence from it.
enum class RecorderNotice : uint8_t {
  opencl_layer_loaded,
  opencl_layer_initialized,
  second_opencl_loader,
  unwrapped_opencl_extension,
  level_zero_tables_wrapped,
  level_zero_tracing_disabled,
  second_level_zero_loader,
  newer_level_zero_api,
  reordered_level_zero_table,
  unwrapped_level_zero_extension,
  hsa_tool_loaded,
  unknown_hsa_table,
  newer_hsa_table,
  newer_cuda_function,
  markers_unavailable,
};

constexpr uint32_t get_notice_bit(RecorderNotice notice) {
  return uint32_t{1} << static_cast<uint8_t>(notice);
}

}  // namespace hangtrap::probes
