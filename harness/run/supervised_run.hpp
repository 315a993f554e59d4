#pragma once

#include "capture/collectives/flight_recorder.hpp"
#include "harness/campaign/forwarded_signals.hpp"
#include "harness/campaign/session_state.hpp"
#include "harness/chaos/run_chaos.hpp"
#include "harness/gpu_cores/run_gpu_cores.hpp"
#include "harness/launchers/remote_tasks.hpp"
#include "harness/run/job_context.hpp"
#include "harness/run/output_matcher.hpp"
#include "harness/run/run_pipe_reader.hpp"
#include "harness/run/watchdog_executor.hpp"
#include "harness/storage/run_evidence_writer.hpp"

namespace hangtrap::harness {

/// One run, from its start to its final journal line.
class SupervisedRun {
 public:
  /// What all runs of a session share. The referenced objects must outlive the run.
  struct Dependencies {
    const CampaignContext& context;
    const ConfigurationMatrix& matrix;
    SessionState& session;
    /// Shared with file operations that can outlive the session.
    std::shared_ptr<RunStore> run_store;
    ForwardedSignals& forwarded_signals;
  };

  /// `environment` is that of the run's command, without the variables for hangtrap's probes.
  SupervisedRun(const Dependencies& dependencies, JobContext& job_context,
                SessionState::ScheduledRun scheduled_run, std::vector<std::string> environment);
  /// Throws if the campaign's first run cannot be started.
  Run execute_run();
  /// Returns true if a Slurm step that the run started still exists on some node.
  bool has_surviving_step() const { return has_surviving_step_; }
  const Snapshot* get_snapshot() const { return snapshot_ ? &*snapshot_ : nullptr; }

 private:
  RunEvidenceWriter::Callbacks create_storage_callbacks();
  void report_message(const std::string& message);
  /// `stall_snapshot` is null unless a stall has just begun.
  void report_suspicion(const Snapshot* stall_snapshot);
  bool start_process();
  void poll_events(int wake_descriptor);
  void read_output();
  void monitor_run();
  void capture_crash();
  bool has_just_crashed() const;
  void forward_signals();
  bool was_ended_by_forwarded_signal(int wait_status) const;
  void wait_for_checkpoint();
  void terminate_processes(Duration exit_timeout);
  void handle_watchdog_result(watchdog::WatchdogResult watchdog_result);
  /// `stall_index` is that of the stall that led to the verdict.
  void record_verdict(watchdog::WatchdogResult watchdog_result, std::optional<size_t> stall_index);
  /// For a run that ends for another reason. Returns false if `watchdog_result` is empty.
  bool record_late_verdict(std::optional<watchdog::WatchdogResult> watchdog_result);
  /// With --save-core, stores the cores of `snapshot` unless an earlier run has done so for its signature.
  void save_cores(Snapshot& snapshot);
  /// Removes the cores of crashes that did not become the run's finding.
  void discard_unused_cores();
  void handle_exit();
  /// Applies what the watchdog has seen to the outcome of a run that exited by itself.
  void review_exited_run();
  void collect_post_run_state();

  JobContext& job_context_;
  const CampaignContext& campaign_context_;
  const ConfigurationMatrix& matrix_;
  SessionState& session_;
  ForwardedSignals& forwarded_signals_;
  const std::vector<std::string> base_environment_;
  Run run_;
  RunChaos chaos_{matrix_.resolved_configurations[run_.configuration].chaos, session_.get_chaos_session(),
                  run_};
  const bool is_first_of_configuration_;
  std::shared_ptr<recorder::CallLog> call_log_;
  bool has_reported_stall_ = false;
  RunEvidenceWriter record_;
  Clock::time_point start_time_ = Clock::now();
  OutputMatcher matcher_;
  RunPipeReader output_;
  RunPipeReader heartbeats_;
  RemoteTasks remote_tasks_;
  const watchdog::HangTimeoutEstimator timeout_estimator_;
  const watchdog::SteadyTimeSource time_source_{};
  watchdog::Watchdog watchdog_;
  WatchdogExecutor executor_;
  const ForwardedSignals::Counts initial_signal_counts_ = forwarded_signals_.read_counts();
  ForwardedSignals::Counts received_signal_counts_ = initial_signal_counts_;
  ForwardedSignals::Counts forwarded_signal_counts_ = initial_signal_counts_;
  RunGpuCores gpu_cores_{campaign_context_, session_.get_gpu_dump_policy(), run_,
                         [this](const std::string& message) { report_message(message); }};
  capture::FlightRecorderPipes flight_recorder_pipes_;
  pid_t pid_ = 0;
  std::optional<ExitNotification> exit_;
  /// The snapshot of the run's final state, and that of the last crash in any of its processes.
  std::optional<Snapshot> snapshot_;
  std::optional<Snapshot> crash_;
  Clock::time_point crash_time_;
  std::vector<SystemText> saved_cores_;
  int captured_crash_count_ = 0;
  bool is_crash_pending_ = false;
  /// The stacks of the first test that the run's own test runner has terminated.
  std::optional<watchdog::WatchdogResult> runner_timeout_result_;
  bool is_runner_timeout_pending_ = false;
  bool has_collective_timed_out_ = false;
  bool is_suspect_ = false;
  bool is_interrupted_ = false;
  bool is_terminating_ = false;
  bool has_surviving_step_ = false;
};

}  // namespace hangtrap::harness
