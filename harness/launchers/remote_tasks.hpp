#pragma once

#include "capture/process/capture_target.hpp"
#include "capture/system/system_monitor.hpp"
#include "harness/launchers/multi_node_capture.hpp"
#include "watchdog/watchdog.hpp"

namespace hangtrap::harness {

/// Captures and terminates the job steps that a monitored command starts through a launcher. Their tasks are
/// children of the launcher's daemons or of sshd, so they are not in the command's process tree.
class RemoteTasks {
 public:
  /// Node captures are stored below `subdirectory` of `output_directory`.
  RemoteTasks(capture::CaptureTarget target, const OutputDirectory& output_directory,
              std::string subdirectory, CaptureOptions options, const analysis::Rules& rules)
      : target_(std::move(target)),
        output_directory_(output_directory),
        subdirectory_(std::move(subdirectory)),
        options_(std::move(options)),
        rules_(rules),
        fallback_launcher_(create_fallback_launcher(options_.hosts)) {}

  /// If `snapshot` contains a launcher command, replaces it with the merged snapshot of that command's tasks.
  /// Failures are recorded in `snapshot` as missing evidence.
  watchdog::RemoteTaskStatus add_remote_tasks(Snapshot& snapshot, Duration sampling_window,
                                              capture::SystemMonitor& system_monitor);

  /// Finds the steps for `terminate_steps`. Call it while the launcher command is still alive. If hangtrap
  /// `is_interrupted`, Slurm's steps are omitted: srun or the batch system cancels them.
  void find_steps(bool is_interrupted);
  /// Call it after the launcher command has exited. Returns true if every step has ended within `timeout`.
  bool terminate_steps(Duration timeout);

 private:
  watchdog::RemoteTaskStatus add_fallback_tasks(Snapshot& snapshot, capture::SystemMonitor& system_monitor);
  void adopt_steps(std::vector<JobStep> steps, Snapshot& snapshot);
  watchdog::RemoteTaskStatus capture_and_merge_steps(Snapshot& snapshot,
                                                     capture::SystemMonitor& system_monitor);

  capture::CaptureTarget target_;
  const OutputDirectory& output_directory_;
  std::string subdirectory_;
  CaptureOptions options_;
  const analysis::Rules& rules_;
  std::unique_ptr<const Launcher> fallback_launcher_;
  /// The launcher of `steps_`.
  const Launcher* launcher_ = &get_launcher();
  std::vector<JobStep> steps_;
};

}  // namespace hangtrap::harness
