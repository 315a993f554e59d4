#pragma once

#include <functional>

#include "capture/process/threads/raw_process.hpp"

namespace hangtrap::capture {

/// The monitored processes, and the function that captures one. Both functions have a timeout.
struct CaptureTarget {
  /// Parents first.
  std::function<std::vector<pid_t>()> list_processes;
  std::function<CapturedProcess(const CaptureRequest&)> capture_process;
};

enum class TargetScope { listed_only, with_descendants };

/// Returns a target for existing processes, which the calling process reads directly. Throws if one of `ids`
/// does not exist.
CaptureTarget make_attach_target(const std::vector<pid_t>& ids, TargetScope scope);

/// Returns an empty list if /proc blocks because a process is stuck in exec.
std::vector<pid_t> list_descendants_with_timeout(pid_t root);

/// Returns how many calls of `list_descendants_with_timeout` on the calling thread have timed out.
size_t get_listing_timeout_count();

}  // namespace hangtrap::capture
