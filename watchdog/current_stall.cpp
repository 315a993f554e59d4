#include "watchdog/current_stall.hpp"

#include "analysis/diagnosis/snapshot_progress.hpp"
#include "evidence/decision_log.hpp"
#include "watchdog/decision_log_text.hpp"

namespace hangtrap::watchdog {
namespace {

/// After this many hang timeouts without progress, a new signature no longer restarts the timeout.
constexpr int max_timeout_count_while_changing = 3;

}  // namespace

CurrentStall::CurrentStall(const ProgressTracker& tracker, const HangTimeoutEstimator& timeout_estimator,
                           Snapshot snapshot, SnapshotCoverage coverage, uint64_t progress_count,
                           size_t index)
    : tracker_(tracker),
      timeout_estimator_(timeout_estimator),
      coverage_(coverage),
      progress_count_(progress_count),
      index_(index) {
  take_snapshot(std::move(snapshot));
}

void CurrentStall::take_snapshot(Snapshot snapshot) {
  snapshot_ = std::move(snapshot);
  snapshot_time_ = tracker_.get_active_time();
  if (snapshot_.diagnosis->has_tag(HangTag::moving)) last_movement_time_ = snapshot_time_;
  // A relative timeout has the same value in every snapshot, so the first one gives the best bound.
  std::map<pid_t, Duration> ends = analysis::find_pending_timeouts(snapshot_);
  for (auto& [tid, end] : ends)
    end = timed_wait_ends_.contains(tid) ? timed_wait_ends_.at(tid) : snapshot_time_ + end;
  timed_wait_ends_ = std::move(ends);
}

void CurrentStall::refresh(Snapshot snapshot, SnapshotCoverage coverage) {
  const Diagnosis& previous = *snapshot_.diagnosis;
  const bool is_timeout_explicit =
      timeout_estimator_.get_policy().stall_timeout || tracker_.get_summary().heartbeat_timeout;
  const bool has_coverage_improved = coverage > coverage_;
  coverage_ = coverage;
  const std::optional<Verdict> timeout = get_hang_timeout();
  const bool ignores_changes =
      timeout && tracker_.get_no_progress_duration() > timeout->timeout * max_timeout_count_while_changing;
  const bool has_signature_changed = snapshot.diagnosis->signature != previous.signature && !ignores_changes;
  if (!is_timeout_explicit &&
      (previous.has_tag(HangTag::computing) || has_signature_changed || has_coverage_improved)) {
    log_decision("watchdog",
                 "hang timeout restarted: was computing {}, signature changed {}, coverage improved {}",
                 previous.has_tag(HangTag::computing), has_signature_changed, has_coverage_improved);
    timeout_start_ = tracker_.get_active_time();
  }
  if (has_signature_changed) timed_wait_ends_.clear();
  if (analysis::has_progress_between(snapshot_, snapshot)) last_movement_time_ = tracker_.get_active_time();
  take_snapshot(std::move(snapshot));
}

ProgressSummary CurrentStall::get_summary() const {
  ProgressSummary summary = tracker_.get_summary();
  summary.coverage = coverage_;
  if (last_movement_time_ &&
      tracker_.get_active_time() - *last_movement_time_ <= tracker_.get_no_progress_duration() * 2 / 3)
    summary.background_activity = BackgroundActivity::heavy;
  for (const auto& entry : timed_wait_ends_)
    summary.timed_wait_end = std::max(summary.timed_wait_end.value_or(0s),
                                      entry.second - std::max(summary.last_progress_time, timeout_start_));
  return summary;
}

std::optional<Verdict> CurrentStall::get_hang_timeout() const {
  return timeout_estimator_.get_hang_timeout(get_summary(), *snapshot_.diagnosis);
}

Duration CurrentStall::get_stalled_duration() const {
  // Repeated lines and the output of timer threads can be ignored if the timeout is learned, from durations
  // that ignored them too.
  const bool has_stall_option = timeout_estimator_.get_policy().stall_timeout.has_value();
  const bool ignores_repeats =
      !has_stall_option && timeout_estimator_.get_healthy_no_progress_duration(tracker_.get_summary());
  const bool ignores_timer_threads = (!has_stall_option && timeout_estimator_.get_pass_count() != 0) ||
                                     analysis::is_root_cause_motionless(*snapshot_.diagnosis);
  return std::min(ignores_repeats ? tracker_.get_no_progress_duration() : tracker_.get_no_output_duration(),
                  ignores_timer_threads ? Duration::max() : tracker_.get_no_timer_output_duration());
}

Duration CurrentStall::get_blocked_duration() const {
  return std::min(get_stalled_duration(), tracker_.get_active_time() - timeout_start_);
}

void CurrentStall::log_hang_timeout() {
  if (!is_decision_log_enabled() || !is_ongoing()) return;
  const std::string timeout = format_hang_timeout(get_hang_timeout());
  if (std::exchange(logged_timeout_, timeout) == timeout) return;
  log_decision("watchdog", "hang timeout {}: {}; {}", timeout, format_progress_summary(get_summary()),
               format_diagnosis(*snapshot_.diagnosis));
}

}  // namespace hangtrap::watchdog
