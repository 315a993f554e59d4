// The watchdog's queries: whether a timeout has expired, and what outcome follows. They change no state.
#include "analysis/diagnosis/snapshot_progress.hpp"
#include "evidence/decision_log.hpp"
#include "watchdog/decision_log_text.hpp"
#include "watchdog/watchdog.hpp"

namespace hangtrap::watchdog {
namespace {

constexpr Duration min_quiescent_duration = 400ms;
/// A run is shown as suspect from this fraction of its overdue timeout.
constexpr int overdue_warning_divisor = 5;

WatchdogResult make_result(Outcome outcome, const Verdict& verdict, Snapshot snapshot) {
  snapshot.declared_hung = outcome == Outcome::hang;
  return {outcome, verdict, std::move(snapshot)};
}

}  // namespace

Outcome Watchdog::classify_run_timeout(const Snapshot& snapshot) const {
  const ProgressSummary summary = progress_tracker_.get_summary();
  const std::optional<Duration> healthy_duration =
      timeout_estimator_.get_healthy_no_progress_duration(summary);
  const Duration threshold = std::min(*timeout_estimator_.get_policy().run_timeout / 2,
                                      rules_.limits.snapshot_delay.compute_timeout(
                                          healthy_duration.value_or(summary.max_no_progress_duration)));
  const Duration no_progress_duration =
      std::min(*snapshot.no_progress_duration, healthy_duration ? progress_tracker_.get_no_progress_duration()
                                                                : progress_tracker_.get_no_output_duration());
  const bool is_hung = (no_progress_duration >= threshold || snapshot.diagnosis->has_tag(HangTag::stopped)) &&
                       no_progress_duration > 2 * summary.max_no_progress_duration &&
                       summary.background_activity != BackgroundActivity::heavy &&
                       !snapshot.diagnosis->is_working() &&
                       latest_snapshot_coverage_ != SnapshotCoverage::none;
  log_decision("watchdog", "--timeout expired, counted as {}: no progress for {}, hang threshold {}, {}",
               is_hung ? "a hang" : "a timeout", format_duration(no_progress_duration),
               format_duration(threshold), format_progress_summary(summary));
  return is_hung ? Outcome::hang : Outcome::timeout;
}

bool Watchdog::is_quiescent() const {
  return progress_tracker_.get_no_progress_duration() >= min_quiescent_duration ||
         progress_tracker_.is_stopped();
}

bool Watchdog::is_first_snapshot_due() const {
  const Duration no_progress_duration = timeout_estimator_.get_policy().stall_timeout
                                            ? progress_tracker_.get_no_output_duration()
                                            : progress_tracker_.get_no_progress_duration();
  return !progress_tracker_.is_stopped() &&
         (no_progress_duration >= timeout_estimator_.get_snapshot_delay(progress_tracker_.get_summary()) ||
          progress_count_at_stuck_rank_ == progress_tracker_.get_progress_count());
}

bool Watchdog::is_hang_timeout_exceeded() const {
  if (!is_stall_ongoing() || progress_tracker_.is_stopped()) return false;
  const std::optional<Verdict> timeout = current_stall_->get_hang_timeout();
  return timeout && current_stall_->get_blocked_duration() >= timeout->timeout;
}

bool Watchdog::is_run_timeout_exceeded() const {
  const std::optional<Duration>& timeout = timeout_estimator_.get_policy().run_timeout;
  return timeout && progress_tracker_.get_active_time() + progress_tracker_.get_time_stopped() >= *timeout;
}

std::optional<Verdict> Watchdog::get_overdue_timeout() const {
  std::optional<Verdict> timeout = timeout_estimator_.get_overdue_timeout();
  if (!timeout) return timeout;
  // The user or the program has allowed this much time without progress.
  const ProgressSummary summary = progress_tracker_.get_summary();
  if (const auto& stall_timeout = timeout_estimator_.get_policy().stall_timeout)
    timeout->timeout = std::max(timeout->timeout, *timeout->healthy_run_duration + 2 * *stall_timeout);
  if (summary.heartbeat_timeout && summary.last_progress_time - queue_exit_time_ < timeout->timeout)
    timeout->timeout = std::max(timeout->timeout,
                                summary.last_progress_time - queue_exit_time_ + *summary.heartbeat_timeout);
  return timeout;
}

bool Watchdog::has_exceeded_healthy_duration() const {
  const std::optional<Verdict> threshold = timeout_estimator_.get_duration_failure_threshold();
  return threshold && get_run_duration() >= threshold->timeout &&
         !progress_tracker_.get_summary().heartbeat_timeout;
}

Outcome Watchdog::classify_overdue_run() const {
  const Duration healthy_duration =
      timeout_estimator_.get_healthy_no_progress_duration(progress_tracker_.get_summary()).value_or(0s);
  const bool is_stalled =
      is_stall_ongoing() && progress_tracker_.get_no_progress_duration() >=
                                rules_.limits.hang_timeout.compute_timeout(healthy_duration);
  return is_stalled ? Outcome::hang : Outcome::timeout;
}

std::optional<WatchdogResult> Watchdog::judge_interrupted_run() const {
  if (!latest_snapshot_) return std::nullopt;
  if (is_stall_ongoing()) {
    const Snapshot& snapshot = current_stall_->get_snapshot();
    if (snapshot.diagnosis->is_proven)
      return make_result(Outcome::hang, {VerdictReason::proven_deadlock}, snapshot);
    ProgressSummary summary = current_stall_->get_summary();
    // An unrelated sleeping thread postpones a termination, but must not turn a stalled run into a success.
    if (!analysis::has_involved_timed_wait(snapshot)) summary.timed_wait_end.reset();
    const auto threshold = timeout_estimator_.get_stall_failure_threshold(summary, *snapshot.diagnosis);
    if (threshold && current_stall_->get_stalled_duration() >= threshold->timeout)
      return make_result(Outcome::hang, *threshold, snapshot);
    // A run whose wait is still within its time has not failed, however long it has lasted.
    const std::optional<Duration>& stall_timeout = timeout_estimator_.get_policy().stall_timeout;
    if (stall_timeout || summary.timed_wait_end > current_stall_->get_blocked_duration()) return std::nullopt;
  }
  const bool is_snapshot_current = state_ == State::interruption || is_stall_ongoing();
  if (!is_snapshot_current || !has_exceeded_healthy_duration() ||
      latest_snapshot_coverage_ == SnapshotCoverage::none)
    return std::nullopt;
  return make_result(classify_overdue_run(), *timeout_estimator_.get_duration_failure_threshold(),
                     *latest_snapshot_);
}

std::optional<WatchdogResult> Watchdog::judge_runner_timeout() const {
  if (!latest_snapshot_ ||
      progress_tracker_.get_history().get_burst_count() > burst_count_before_snapshot_ + 1)
    return std::nullopt;
  const Duration duration = std::max(progress_tracker_.get_marked_stall_duration(),
                                     latest_snapshot_->no_progress_duration.value_or(0s));
  WatchdogResult result =
      make_result(Outcome::hang, {VerdictReason::runner_timeout, duration}, *latest_snapshot_);
  result.snapshot.no_progress_duration = duration;
  return result;
}

std::optional<WatchdogResult> Watchdog::judge_collective_timeout() const {
  // The first lines of the error can precede the line that names the timeout.
  constexpr uint64_t max_error_burst_count = 2;
  if (!collective_snapshot_ || progress_tracker_.get_history().get_burst_count() >
                                   burst_count_before_collective_snapshot_ + max_error_burst_count)
    return std::nullopt;
  const Duration duration = std::max(progress_tracker_.get_marked_stall_duration(),
                                     collective_snapshot_->no_progress_duration.value_or(0s));
  WatchdogResult result =
      make_result(Outcome::hang, {VerdictReason::runner_timeout, duration}, *collective_snapshot_);
  result.snapshot.no_progress_duration = duration;
  return result;
}

std::optional<TerminationForecast> Watchdog::get_termination_forecast() const {
  const std::optional<Verdict> overdue_timeout = get_overdue_timeout();
  const bool is_nearly_overdue =
      overdue_timeout && get_run_duration() * overdue_warning_divisor >= overdue_timeout->timeout;
  if (!is_stall_ongoing() && !is_nearly_overdue) return std::nullopt;
  TerminationForecast forecast{.run_duration = get_run_duration()};
  const auto add_timeout = [&](const std::optional<Verdict>& verdict, Duration elapsed_time) {
    if (!verdict || (forecast.verdict && forecast.remaining_time <= verdict->timeout - elapsed_time)) return;
    forecast.verdict = verdict;
    forecast.remaining_time = std::max<Duration>(verdict->timeout - elapsed_time, 0s);
  };
  if (is_stall_ongoing()) {
    forecast.no_progress_duration = progress_tracker_.get_no_progress_duration();
    add_timeout(current_stall_->get_hang_timeout(), current_stall_->get_blocked_duration());
  }
  add_timeout(overdue_timeout, get_run_duration());
  if (const auto& run_timeout = timeout_estimator_.get_policy().run_timeout)
    add_timeout(Verdict{VerdictReason::timeout_option, *run_timeout},
                progress_tracker_.get_active_time() + progress_tracker_.get_time_stopped());
  return forecast;
}

}  // namespace hangtrap::watchdog
