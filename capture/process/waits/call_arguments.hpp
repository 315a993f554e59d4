#pragma once

#include "os/concurrency/deadline.hpp"
#include "os/process/process_memory.hpp"
#include "os/process/procfs.hpp"

// Reads the arguments that a blocking call passes by pointer. The reads block while the process's mmap lock
// is held.
namespace hangtrap::capture {

/// Returns an upper bound on the time until `call` times out.
std::optional<Duration> read_remaining_time(const os::ProcessMemory& memory, const os::SystemCall& call);

struct AwaitedDescriptor {
  int descriptor = 0;
  bool is_write = false;
};

/// Returns the descriptors whose readiness `call` of thread `tid` waits for, or nullopt if it is not such a
/// call.
std::optional<std::vector<AwaitedDescriptor>> read_awaited_descriptors(const os::ProcessMemory& memory,
                                                                       pid_t tid, const os::SystemCall& call);

}  // namespace hangtrap::capture
