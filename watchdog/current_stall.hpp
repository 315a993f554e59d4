#pragma once

#include "watchdog/progress/progress_tracker.hpp"

namespace hangtrap::watchdog {

/// A period without progress that has been captured, and its hang timeout.
class CurrentStall {
 public:
  /// `progress_count` is that of `tracker` before `snapshot` was taken. `tracker` and `timeout_estimator`
  /// must outlive this object.
  CurrentStall(const ProgressTracker& tracker, const HangTimeoutEstimator& timeout_estimator,
               Snapshot snapshot, SnapshotCoverage coverage, uint64_t progress_count, size_t index);

  /// Takes a later snapshot of the same stall, which can restart the hang timeout.
  void refresh(Snapshot snapshot, SnapshotCoverage coverage);
  /// For the same snapshot with more evidence.
  void replace_snapshot(Snapshot snapshot) { snapshot_ = std::move(snapshot); }

  const Snapshot& get_snapshot() const { return snapshot_; }
  Duration get_snapshot_age() const { return tracker_.get_active_time() - snapshot_time_; }
  /// The index in the run's list of stalls.
  size_t get_index() const { return index_; }
  bool is_ongoing() const { return progress_count_ == tracker_.get_progress_count(); }

  ProgressSummary get_summary() const;
  std::optional<Verdict> get_hang_timeout() const;
  /// The time that counts toward the hang timeout.
  Duration get_blocked_duration() const;
  /// Like get_blocked_duration, but regardless of computation and of changes of the code location.
  Duration get_stalled_duration() const;
  /// Logs the hang timeout if it has changed.
  void log_hang_timeout();

 private:
  void take_snapshot(Snapshot snapshot);

  const ProgressTracker& tracker_;
  const HangTimeoutEstimator& timeout_estimator_;
  Snapshot snapshot_;
  SnapshotCoverage coverage_;
  uint64_t progress_count_;
  size_t index_;
  /// These are run ages. The hang timeout counts from `timeout_start_`, when the run was last seen to compute
  /// or to change its signature.
  Duration snapshot_time_{};
  Duration timeout_start_{};
  std::optional<Duration> last_movement_time_;
  std::map<pid_t, Duration> timed_wait_ends_;
  std::string logged_timeout_;
};

}  // namespace hangtrap::watchdog
