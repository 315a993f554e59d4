#pragma once

#include "harness/launchers/process_selection.hpp"
#include "harness/launchers/ssh/launch_command.hpp"

// Derives from a job's local processes how its processes on other nodes can be recognized.
namespace hangtrap::harness::ssh {

struct LocalProcess {
  pid_t pid = 0;
  pid_t parent = 0;
  /// Since boot.
  Duration start_time{};
  LaunchCommand command;
};

/// Omits a process that has exited or whose /proc files block.
std::vector<LocalProcess> read_local_processes(const std::vector<pid_t>& pids);

/// `processes` are the monitored command and its descendants. A variable that they have inherited from
/// hangtrap identifies an enclosing job, and never yields an exclusive selector.
ProcessSelection derive_process_selection(const std::vector<LocalProcess>& processes);

/// Selects the processes of the PBS, LSF, Flux or Slurm job `id`. Throws if `id` is malformed.
std::vector<ProcessSelector> make_batch_job_selectors(const std::string& id);

}  // namespace hangtrap::harness::ssh
