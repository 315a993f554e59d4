#pragma once

#include "evidence/gpu_queues.hpp"
#include "evidence/missing_evidence.hpp"

namespace hangtrap::symbolizer {

constexpr size_t max_core_kernel_count = 256;
constexpr size_t max_warp_group_count = 64;

/// What an NVIDIA GPU core shows.
struct GpuCore {
  /// One entry for each running kernel, those with an exception first. Warps are sorted by relevance: those
  /// with an exception, then those that execute, then those at a barrier. `pid` is not set.
  std::vector<GpuQueue> queues;
  /// Why `queues` is empty or incomplete.
  std::vector<MissingEvidence> missing_evidence;
};

/// Accepts arbitrary bytes.
GpuCore parse_gpu_core(std::string_view core);
/// The file must not be written to during the call. Can block on its file system.
GpuCore read_gpu_core(const std::string& path);
/// Returns true if the file contains its whole section table, which is the last part of a core.
bool is_gpu_core_complete(const std::string& path);

/// Returns the warps of `queue` that raised an exception, or null.
const WarpGroup* find_faulting_warps(const GpuQueue& queue);

}  // namespace hangtrap::symbolizer
