#pragma once

#include <set>

#include "watchdog/progress/hang_timeout_estimator.hpp"
#include "watchdog/progress/process_poll_result.hpp"

namespace hangtrap::watchdog {

/// Whether no run has passed, and `no_progress_duration` is far longer than the steps of this run so far.
/// During the start-up, a step is taken to last 1 s.
bool is_unusual_for_first_run(const HangTimeoutEstimator& timeout_estimator, const ProgressSummary& progress,
                              Duration no_progress_duration);

/// Decides when to take a snapshot before a stall is reported. Such a snapshot can prove a deadlock that a
/// poll cannot, shows which threads the run needs and where a healthy run waits, and preserves the stacks of
/// a child that its test runner is about to kill.
class EarlySnapshotSchedule {
 public:
  explicit EarlySnapshotSchedule(const HangTimeoutEstimator& timeout_estimator)
      : timeout_estimator_(timeout_estimator) {}

  /// Called after each poll of a run without recent progress. If it returns true, the snapshot counts as
  /// taken.
  bool claim_snapshot(const ProcessPollResult& poll_result, const ProgressSummary& progress,
                      Duration no_progress_duration);

 private:
  const HangTimeoutEstimator& timeout_estimator_;
  std::set<size_t> captured_wait_hashes_;
  size_t snapshot_count_ = 0;
  bool were_all_threads_blocked_ = false;
  /// For the period without progress that began at `period_start_`.
  Duration period_start_{};
  Duration next_repeat_duration_{};
  bool has_captured_parallel_stall_ = false;
};

}  // namespace hangtrap::watchdog
