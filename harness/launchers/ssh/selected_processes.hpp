#pragma once

#include <set>

#include "harness/launchers/process_selection.hpp"

// Finds and terminates a job's processes on this node.
namespace hangtrap::harness::ssh {

struct SelectedProcesses {
  std::vector<pid_t> pids;
  /// Those that an exclusive selector has selected.
  std::set<ProcessId> owned_processes;
};

/// Scans /proc. Never selects this process or another node helper.
SelectedProcesses select_processes(const ProcessSelection& selection);

/// Sends SIGTERM, and after `grace_period` SIGKILL, to `known_processes` and to the processes of the
/// exclusive selectors. Returns true if all have exited before `deadline`.
bool terminate_selected_processes(const ProcessSelection& selection, std::set<ProcessId> known_processes,
                                  Duration grace_period, Deadline deadline);

}  // namespace hangtrap::harness::ssh
