#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "os/concurrency/deadline.hpp"

// Identifies a job's processes on any node, for a launcher that has no controller to ask.
namespace hangtrap::harness {

/// Selects the processes that satisfy all its conditions, and their descendants.
struct ProcessSelector {
  /// Regular expressions, each of which must match a whole NAME=VALUE entry of the environment.
  std::vector<std::string> variable_patterns;
  /// If not empty, it must match the whole command line, whose arguments are joined by spaces.
  std::string command_pattern;
  /// True if only processes that the monitored command has started can match. No others are terminated.
  bool is_exclusive = false;

  bool operator==(const ProcessSelector&) const = default;
};

struct ProcessSelection {
  std::vector<ProcessSelector> selectors;
  /// The start of the monitored command, as time since this machine's boot. Ports and pids are reused, so an
  /// exclusive selector does not apply to older processes.
  std::optional<Duration> start_time;
  /// Processes on this machine that are captured without a helper.
  std::vector<pid_t> excluded_processes;
};

/// The start time distinguishes a process from a later one with the same pid.
struct ProcessId {
  pid_t pid = 0;
  uint64_t start_ticks = 0;

  bool operator<(const ProcessId& other) const {
    return std::pair(pid, start_ticks) < std::pair(other.pid, other.start_ticks);
  }
};

}  // namespace hangtrap::harness
