#include "watchdog/early_snapshot_schedule.hpp"

namespace hangtrap::watchdog {
namespace {

/// In later runs, only an unusual no-progress duration is worth the cost of a snapshot.
constexpr uint64_t learning_pass_count = 3;
/// Further snapshots of a run are taken only at growing intervals.
constexpr size_t max_unrestricted_snapshot_count = 8;
constexpr int repeat_interval_factor = 3;

/// A launcher and two ranks.
constexpr size_t min_parallel_process_count = 3;
constexpr Duration min_first_run_stall_duration = 2s;

}  // namespace

bool is_unusual_for_first_run(const HangTimeoutEstimator& timeout_estimator, const ProgressSummary& progress,
                              Duration no_progress_duration) {
  if (timeout_estimator.get_pass_count() != 0 || progress.heartbeat_timeout ||
      progress.last_progress_time == 0s)
    return false;
  const analysis::ScaledTimeout& delay = timeout_estimator.get_policy().limits.snapshot_delay;
  return no_progress_duration >=
         std::max(min_first_run_stall_duration,
                  delay.compute_timeout(progress.max_steady_state_duration.value_or(1s)));
}

bool EarlySnapshotSchedule::claim_snapshot(const ProcessPollResult& poll_result,
                                           const ProgressSummary& progress, Duration no_progress_duration) {
  if (std::exchange(period_start_, progress.last_progress_time) != progress.last_progress_time)
    next_repeat_duration_ = 0s, has_captured_parallel_stall_ = false;
  const bool were_all_threads_blocked =
      std::exchange(were_all_threads_blocked_, poll_result.are_all_threads_blocked);
  const Duration healthy_duration = timeout_estimator_.get_healthy_no_progress_duration(progress).value_or(
      progress.max_no_progress_duration);
  const bool is_unusual = no_progress_duration > healthy_duration * 5 / 4;
  const bool is_learning = timeout_estimator_.get_pass_count() < learning_pass_count;
  const bool has_new_waits =
      poll_result.lock_wait_hash != 0 && !captured_wait_hashes_.contains(poll_result.lock_wait_hash);
  const bool has_budget = snapshot_count_ < max_unrestricted_snapshot_count;
  const bool is_parallel_stall = poll_result.process_count >= min_parallel_process_count &&
                                 is_unusual_for_first_run(timeout_estimator_, progress, no_progress_duration);
  if (is_parallel_stall && !std::exchange(has_captured_parallel_stall_, true)) next_repeat_duration_ = 0s;
  const bool is_repeat_due =
      (is_unusual || is_parallel_stall) &&
      no_progress_duration >=
          std::max(next_repeat_duration_, timeout_estimator_.get_policy().limits.snapshot_delay.minimum);

  const bool is_due = (poll_result.are_all_threads_blocked && !were_all_threads_blocked &&
                       (is_unusual || has_budget) && (poll_result.lock_wait_hash != 0 || is_unusual)) ||
                      (has_new_waits && has_budget && (is_unusual || is_learning)) ||
                      (is_repeat_due && (has_new_waits || poll_result.are_all_threads_blocked ||
                                         poll_result.process_count > 1));
  if (!is_due) return false;
  ++snapshot_count_;
  captured_wait_hashes_.insert(poll_result.lock_wait_hash);
  next_repeat_duration_ = no_progress_duration * repeat_interval_factor;
  return true;
}

}  // namespace hangtrap::watchdog
