#pragma once

#include <cstdint>
#include <string_view>

#include "evidence/call_classification.hpp"

// The names of kernels and the numbers of devices. All functions require that get_queue_table has returned a
// table.
namespace hangtrap::probes {

struct KernelName {
  /// An offset into QueueTable::text; 0 if the name is unknown.
  uint32_t text = 0;
  /// It belongs to a math library or a framework. Such kernels are frequent and rarely hang.
  bool is_library_kernel = false;
  /// A module has been unloaded since the name was stored, so the handle may have been reused.
  bool may_be_stale = false;
};

#pragma GCC visibility push(default)

/// Returns the offset of a copy of `text` in QueueTable::text, or 0 if that is full.
uint32_t store_text(std::string_view text, uint32_t line = 0);
KernelName store_kernel_name(uint64_t kernel, const char* name);
void copy_kernel_name(uint64_t to_kernel, uint64_t from_kernel);
KernelName find_kernel_name(uint64_t kernel);
void mark_kernel_names_stale();

/// Numbers the devices of `api` in the order in which they are first passed to this function.
int32_t get_device_number(Api api, uint64_t device);

#pragma GCC visibility pop

}  // namespace hangtrap::probes
