#pragma once

#include <cstdint>
#include <string>

// The interface between the HSA double's loader and its queues.
namespace doubles {

/// Returns the symbol of the kernel descriptor at `kernel_object`, or "" if no executable has one there.
std::string get_kernel_symbol(uint64_t kernel_object);

/// Submits a PM4 packet to an internal queue, as ROCr does to invalidate caches. It never completes.
void submit_pm4_packet();

}  // namespace doubles
