#pragma once

#include "watchdog/actions.hpp"
#include "watchdog/current_stall.hpp"
#include "watchdog/early_snapshot_schedule.hpp"
#include "watchdog/stall_log.hpp"
#include "watchdog/termination_forecast.hpp"

namespace hangtrap::watchdog {

struct WatchdogOptions {
  analysis::Regex progress_pattern;
  /// hangtrap did not start the target, and does not receive its output.
  bool is_attached = false;
};

/// The state machine that decides when to capture one run and when to terminate it. Each `handle_` function
/// takes an observation and returns the next action, which the caller executes. The caller also keeps
/// passing output and ticks to the progress tracker, including while it executes an action.
class Watchdog {
 public:
  /// `rules`, `timeout_estimator` and `time_source` must outlive the watchdog.
  Watchdog(const analysis::Rules& rules, const HangTimeoutEstimator& timeout_estimator,
           const TimeSource& time_source, WatchdogOptions options);

  ProgressTracker& get_progress_tracker() { return progress_tracker_; }
  bool has_target_exited() const { return has_target_exited_; }

  /// Must be called at least once per tick, unless an action is being executed.
  Action handle_tick();
  /// Called before the run is terminated for an external reason. A run without recent progress is captured:
  /// as a stall if the no-progress duration is unusual, and otherwise with `StoreInterruption`.
  /// `may_interrupt` is passed on in `TakeSnapshot`.
  Action handle_interruption(bool may_interrupt);

  Action handle_process_metadata_cached();
  Action handle_poll_result(const ProcessPollResult& result);
  Action handle_snapshot(Snapshot snapshot, RemoteTaskStatus remote_task_status);
  Action handle_stall_stored(Snapshot snapshot);

  /// Returns a result if a run that is interrupted now counts as a failure. Uses the latest snapshot, so it
  /// can also be called after the run has exited.
  std::optional<WatchdogResult> judge_interrupted_run() const;
  /// Returns the latest snapshot as that of a hang, if it is from a period without progress that lasts until
  /// now, or until the line in which the run's own test runner reports a timeout.
  std::optional<WatchdogResult> judge_runner_timeout() const;
  /// Like `judge_runner_timeout`, when the framework reports that a collective has timed out. Returns the
  /// latest snapshot in which ranks waited for a peer, unless the run has continued since.
  std::optional<WatchdogResult> judge_collective_timeout() const;
  /// Returns nullopt unless the run is suspect.
  std::optional<TerminationForecast> get_termination_forecast() const;
  /// The stacks in all snapshots so far.
  const analysis::StackHashes& get_captured_stacks() const { return captured_stacks_; }

  uint64_t get_progress_count_before_snapshot() const { return progress_count_before_snapshot_; }

  /// Includes the current stall, if it has been captured.
  std::vector<Stall> get_stalls() const;
  /// Returns the index of the current stall in get_stalls(), if there is one.
  std::optional<size_t> get_current_stall_index() const;

 private:
  /// The check that the pending action belongs to, which determines how its result is handled.
  enum class State {
    periodic_poll,
    stopped_timeout,
    early_snapshot,
    deadlock_confirmation,
    stall_start,
    stall_refresh,
    run_timeout,
    overdue,
    interruption,
    final_snapshot,
  };

  // The checks of one tick, in order. Each continues with the next unless it returns an action of its own.
  Action check_periodic_poll();
  Action check_stopped_timeout();
  Action check_deadlock();
  Action check_early_snapshot();
  Action check_stall_start();
  Action check_stall_refresh();
  Action check_hang_timeout();
  Action check_run_timeout();
  Action check_overdue();

  static std::string_view get_snapshot_reason(State state);
  Action request_poll(State state);
  Action request_snapshot(State state, Duration sampling_window, bool may_interrupt = false);
  Action request_interruption_snapshot();
  Action request_termination(Outcome outcome, Verdict verdict, Snapshot snapshot);

  Action begin_stall(Snapshot snapshot);
  Action continue_after_stall_start();
  void end_stall_after_progress();
  Action handle_overdue_snapshot(Snapshot snapshot);

  // Defined in watchdog_verdicts.cpp.
  Outcome classify_run_timeout(const Snapshot& snapshot) const;
  Outcome classify_overdue_run() const;
  std::optional<Verdict> get_overdue_timeout() const;
  /// The run's age, without the time that it waited in a batch queue.
  Duration get_run_duration() const { return progress_tracker_.get_active_time() - queue_exit_time_; }
  bool is_quiescent() const;
  bool is_stall_ongoing() const { return current_stall_ && current_stall_->is_ongoing(); }
  bool is_first_snapshot_due() const;
  bool is_hang_timeout_exceeded() const;
  bool is_run_timeout_exceeded() const;
  bool has_exceeded_healthy_duration() const;

  const analysis::Rules& rules_;
  const HangTimeoutEstimator& timeout_estimator_;
  const TimeSource& time_source_;
  WatchdogOptions options_;
  ProgressTracker progress_tracker_;
  State state_ = State::periodic_poll;

  StallLog stall_log_;
  std::optional<CurrentStall> current_stall_;
  EarlySnapshotSchedule early_snapshot_schedule_{timeout_estimator_};
  /// The latest snapshot of any kind, and the number of progress bursts before it.
  std::optional<Snapshot> latest_snapshot_;
  uint64_t burst_count_before_snapshot_ = 0;
  /// The same for the latest one in which ranks waited for a peer.
  std::optional<Snapshot> collective_snapshot_;
  uint64_t burst_count_before_collective_snapshot_ = 0;
  /// The progress count at which an early snapshot showed ranks that wait for a stuck peer.
  std::optional<uint64_t> progress_count_at_stuck_rank_;
  analysis::StackHashes captured_stacks_;
  SnapshotCoverage latest_snapshot_coverage_ = SnapshotCoverage::full;
  uint64_t progress_count_before_snapshot_ = 0;
  /// If the caller lets the run continue after a verdict, it is only polled until this count changes.
  std::optional<uint64_t> verdict_progress_count_;

  /// Run ages.
  Duration next_metadata_time_ = 250ms;
  Duration queue_exit_time_{};
  Clock::time_point poll_start_time_;
  Clock::time_point poll_end_time_;
  /// The interval between polls of a run without recent progress.
  Clock::duration poll_interval_{};
  std::array<Clock::duration, 6> recent_poll_durations_{};
  size_t poll_count_ = 0;
  bool has_unconfirmed_wait_cycle_ = false;
  bool is_early_snapshot_due_ = false;
  bool has_target_exited_ = false;

  /// Used in `State::interruption`.
  bool may_interrupt_system_calls_ = false;
  bool is_interrupted_in_stall_ = false;
  /// Used in `State::final_snapshot`.
  Outcome pending_outcome_ = Outcome::hang;
  Verdict pending_verdict_;
};

}  // namespace hangtrap::watchdog
