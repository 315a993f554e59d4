#pragma once

#include <map>
#include <string>
#include <vector>

#include "os/arch/x86_64.hpp"
#include "os/concurrency/deadline.hpp"

namespace hangtrap::os {

struct PerfSample {
  Registers registers;
  /// From the stack pointer up; at most 31 KiB.
  std::string stack;
};

/// The CPU modes in which a thread can be sampled. Kernel mode requires privileges.
enum class SampleMode { user, user_or_kernel };

/// Takes the user registers and stack of running threads through perf_event_open, which does not stop them. A
/// thread is missing from the result if that is not permitted, or if it did not run in that mode before
/// `deadline`.
std::map<pid_t, PerfSample> sample_running_threads(const std::vector<pid_t>& threads, SampleMode mode,
                                                   Deadline deadline);

}  // namespace hangtrap::os
