#pragma once

#include "capture/device/device_inspector.hpp"
#include "capture/system/kernel_log_reader.hpp"
#include "capture/system/post_run_state_store.hpp"
#include "evidence/output_directory.hpp"

namespace hangtrap::capture {

/// Captures all evidence other than threads: drivers, machine, kernel log and libraries. Every call returns
/// within 10 s.
class SystemMonitor {
 public:
  /// Dumps and the PostRunState are stored in `output_directory`.
  SystemMonitor(const std::string& sysroot, const OutputDirectory& output_directory,
                const analysis::Rules& rules);

  /// For an additional job of the same campaign: shares the state of `baseline_monitor`, but keeps its own
  /// kernel log read position.
  void share_state_with(const SystemMonitor& baseline_monitor);

  /// Call before a campaign's first run, while the machine is assumed to be healthy.
  const SystemState& capture_baseline(const os::Command& command, PostRunState stored,
                                      bool queries_runtimes = true);
  /// Without a baseline, adds the kernel log since the snapshot's processes started.
  void add_system_state(Snapshot& snapshot);

  /// Reads new kernel log lines. After a pass without kernel events, this costs one read and returns false.
  bool needs_post_run_check(const Run& run);
  /// Waits for the driver's teardown messages, and checks the GPUs. Returns the gaps in their dumps and
  /// memory usage that the baseline did not have.
  std::vector<MissingEvidence> run_post_run_check(const Run& run, bool is_only_job);
  /// Moves the run's kernel log lines to `snapshot`, or to `run` if `snapshot` is null.
  void attach_kernel_log(Run& run, Snapshot* snapshot);
  PostRunStateStore& get_post_run_store() { return shared_->post_run_store; }
  /// Copies new dumps. If `is_only_job`, also records GPU memory that is still in use; otherwise other jobs
  /// may be using it. Returns the gaps of the collection.
  std::vector<MissingEvidence> check_gpus(uint64_t after_run, bool is_only_job);

 private:
  struct SharedState {
    SharedState(const std::string& sysroot, const OutputDirectory& output_directory)
        : inspector(sysroot, output_directory.get_path()), post_run_store(output_directory) {}

    DeviceInspector inspector;
    PostRunStateStore post_run_store;
  };

  bool has_gpus() const { return !baseline_ || !baseline_->devices.empty(); }
  void read_post_run_log(const Run& run);

  bool is_real_machine_;
  std::shared_ptr<SharedState> shared_;
  KernelLogReader kernel_log_;
  LibraryInfoCache libraries_;
  std::optional<SystemState> baseline_;
  std::vector<KernelLogLine> run_log_;
  Deadline next_check_;
};

}  // namespace hangtrap::capture
