#pragma once

#include "harness/run/crash_listener.hpp"
#include "harness/run/loaded_library_log.hpp"
#include "harness/run/output_matcher.hpp"
#include "harness/run/watchdog_executor.hpp"
#include "harness/storage/run_evidence_writer.hpp"
#include "harness/watch/finding_notifier.hpp"
#include "harness/watch/heartbeat_file.hpp"
#include "harness/watch/job_output.hpp"
#include "harness/watch/job_stall_log.hpp"

namespace hangtrap::harness {

/// What must exist before a watched job starts. None of it needs the output directory.
struct StartedJob {
  SupervisorClient supervisor;
  JobOutput output;
  /// Null without --record.
  std::shared_ptr<recorder::CallLog> call_log;
  /// See JobConnection.
  int completion_pipe = -1;
  HeartbeatFile heartbeats;
  CrashListener crash_listener;
  LoadedLibraryLog library_log{crash_listener.get_name()};
  pid_t pid = 0;
  Clock::time_point start_time = Clock::now();
  Timestamp start_timestamp = get_current_timestamp();
};

/// The job of `watch -- COMMAND`, from its start to its final journal line. Never sends it a signal.
class WatchedJob {
 public:
  /// The arguments must outlive this object. Throws if the campaign's files cannot be created.
  WatchedJob(const WatchContext& context, const OutputDirectory& output_directory, StartedJob& job);
  void watch_until_exit();

 private:
  /// The latest stall, which may have ended.
  struct LatestStall {
    Snapshot snapshot;
    uint64_t progress_count = 0;
    uint64_t burst_count = 0;
    /// The index in `stall_log_`; empty while the rate limit defers the stall.
    std::optional<size_t> index;
    std::optional<Verdict> verdict;
    Duration duration{};
    std::optional<Clock::time_point> end_time;
  };

  std::shared_ptr<RunStore> create_run_store();
  RunEvidenceWriter::Callbacks create_storage_callbacks();
  WatchdogExecutor::Callbacks create_executor_callbacks();
  void poll_events(int wake_descriptor);
  void read_output();
  std::optional<CrashListener::CrashConnection> accept_crash();

  // Defined in watched_job_findings.cpp.
  void begin_stall(Snapshot snapshot, std::optional<Verdict> verdict);
  void handle_verdict(watchdog::WatchdogResult result);
  void store_latest_stall();
  void update_latest_stall();
  void update_run();
  void capture_crash();
  bool has_just_crashed() const;
  void store_survived_crash();
  void classify_outcome();
  void store_outcome();

  const WatchContext& context_;
  const OutputDirectory& output_directory_;
  StartedJob& job_;
  capture::SystemMonitor system_monitor_;
  symbolizer::Symbolizer symbolizer_;
  os::SerialWorker storage_worker_;
  std::shared_ptr<RunStore> run_store_;
  Run run_;
  RunEvidenceWriter record_;
  OutputMatcher matcher_;
  RemoteTasks remote_tasks_;
  const watchdog::HangTimeoutEstimator timeout_estimator_;
  const watchdog::SteadyTimeSource time_source_{};
  watchdog::Watchdog watchdog_;
  WatchdogExecutor executor_;
  FindingNotifier notifier_;
  std::optional<ExitNotification> exit_;
  /// The snapshot of the job's outcome.
  std::optional<Snapshot> snapshot_;

  JobStallLog stall_log_;
  std::optional<LatestStall> latest_stall_;

  /// The latest crash, until it is known whether it ends the job.
  std::optional<Snapshot> crash_;
  Clock::time_point crash_time_;
  /// When a crashing process started to wait for its capture.
  std::optional<Clock::time_point> pending_crash_time_;
  std::map<std::string, size_t> crash_counts_;
  uint64_t stored_crash_count_ = 0;
  /// Crashes of processes other than the job's first are not captured before this time.
  Deadline next_crash_capture_time_;
  bool is_crash_announced_ = false;
};

}  // namespace hangtrap::harness
