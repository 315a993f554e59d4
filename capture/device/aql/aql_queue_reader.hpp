#pragma once

#include <map>

#include "capture/device/aql/aql_layout.hpp"
#include "evidence/gpu_queues.hpp"
#include "os/process/process_memory.hpp"

// Decodes AQL queues. Every function accepts arbitrary memory content.
namespace hangtrap::capture {

struct AqlQueueState {
  uint64_t address = 0;
  /// Without the process, the kernel names, and the fields that need two reads.
  GpuQueue queue;
  /// The address of the kernel descriptor of each dispatch in `queue.commands`, by command index.
  std::map<uint64_t, uint64_t> kernel_objects;
  bool has_unreadable_packets = false;
};

bool is_doorbell(const aql::Signal& signal);
bool is_valid_descriptor(const aql::QueueDescriptor& descriptor);
/// Returns `std::nullopt` unless the descriptor is valid and its doorbell signal points back to `address`.
std::optional<aql::QueueDescriptor> read_queue_descriptor(const os::ProcessMemory& memory, uint64_t address);

/// Reads the queues at `addresses`, and links each awaited signal to the packet that completes it. Omits a
/// queue that no longer exists.
std::vector<AqlQueueState> read_aql_queues(const os::ProcessMemory& memory,
                                           const std::vector<uint64_t>& addresses);

}  // namespace hangtrap::capture
