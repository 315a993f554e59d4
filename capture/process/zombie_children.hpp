#pragma once

#include "capture/process/capture_target.hpp"
#include "evidence/process.hpp"

namespace hangtrap::capture {

/// Returns the wait status in the content of /proc/PID/stat. It is 0 without permission to trace the process.
std::optional<int> parse_exit_status(std::string_view stat_text);

/// Returns the zombie children of `parents` that a signal other than SIGPIPE terminated. Returns nullopt on
/// timeout.
std::optional<std::vector<DeadChild>> find_zombie_children(const CaptureTarget& target,
                                                           const std::vector<Process>& parents);

}  // namespace hangtrap::capture
