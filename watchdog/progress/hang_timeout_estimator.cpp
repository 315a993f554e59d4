#include "watchdog/progress/hang_timeout_estimator.hpp"

#include <cmath>

namespace hangtrap::watchdog {

void HangTimeoutEstimator::learn_from_run(const Run& run) {
  // The time that load or a shared CPU has cost is unknown, so such a run is no baseline if there is another.
  const bool was_slowed =
      run.chaos && (run.chaos->cpu_count || run.chaos->load_thread_count) && pass_count_ != 0;
  if (run.outcome == Outcome::pass) ++pass_count_;
  if (run.outcome == Outcome::pass && !was_slowed) {
    const Duration excluded_duration =
        run.stopped_duration.value_or(0s) +
        (run.chaos ? std::chrono::floor<Duration>(run.chaos->injected_time) : 0s);
    max_run_duration_ = std::max(max_run_duration_, run.duration - std::min(run.duration, excluded_duration));
    max_no_progress_duration_ = std::max(max_no_progress_duration_, run.max_no_progress_duration);
    repeats_output_when_healthy_ = repeats_output_when_healthy_ || run.repeats_lines;
    // Without phases, the longest duration can belong to any of them.
    const PhaseDurations phases =
        run.phase_durations.value_or(PhaseDurations{.steady_state = run.max_no_progress_duration});
    const PhaseDurations earlier = phase_durations_.value_or(phases);
    phase_durations_ = {std::max(earlier.steady_state, phases.steady_state),
                        std::max(earlier.shutdown, phases.shutdown),
                        std::min(earlier.shutdown_start, phases.shutdown_start)};
  }
  for (const Stall& stall : run.stalls) {
    if (stall.recovered) signatures_[stall.signature].recovered = true;
  }
  if (run.outcome != Outcome::hang || !run.verdict) return;
  SignatureHistory& history = signatures_[run.signature];
  if (run.verdict->reason == VerdictReason::known_signature) {
    ++history.consecutive_short_timeout_count;
  } else if (std::ranges::count(std::array{VerdictReason::timeout_option, VerdictReason::campaign_ended,
                                           VerdictReason::runner_timeout},
                                run.verdict->reason) == 0) {
    ++history.full_timeout_count;
    history.has_outlasted_timed_wait = history.has_outlasted_timed_wait ||
                                       run.verdict->reason == VerdictReason::timed_wait ||
                                       run.verdict->reason == VerdictReason::overdue;
    history.consecutive_short_timeout_count = 0;
  }
}

void HangTimeoutEstimator::learn_healthy_stacks(const analysis::StackHashes& hashes) {
  constexpr size_t max_healthy_stack_count = 10'000;
  if (healthy_stacks_->size() > max_healthy_stack_count || std::ranges::includes(*healthy_stacks_, hashes))
    return;
  auto merged = std::make_shared<analysis::StackHashes>(*healthy_stacks_);
  merged->insert(hashes.begin(), hashes.end());
  healthy_stacks_ = std::move(merged);
}

std::optional<Duration> HangTimeoutEstimator::get_healthy_no_progress_duration(
    const ProgressSummary& progress) const {
  if (pass_count_ == 0 && !progress.has_regular_progress) return std::nullopt;
  if (!progress.max_steady_state_duration)
    return std::max(max_no_progress_duration_, progress.max_no_progress_duration);
  const PhaseDurations phases = phase_durations_.value_or(PhaseDurations{});
  // This run may be up to twice as fast as the fastest so far.
  const bool may_be_in_shutdown = progress.last_progress_time * 2 >= phases.shutdown_start;
  return std::max(
      {*progress.max_steady_state_duration, phases.steady_state, may_be_in_shutdown ? phases.shutdown : 0s});
}

/// Falls geometrically from the timeout without a baseline to the minimum hang timeout.
Duration HangTimeoutEstimator::get_few_passes_timeout() const {
  const analysis::Limits& limits = policy_.limits;
  // A scenario's phases are known.
  if (policy_.scenario_timeout || policy_.is_report_only || pass_count_ >= limits.hang_timeout_pass_count)
    return 0s;
  const double ratio = Seconds(limits.no_baseline_timeout) / limits.hang_timeout.minimum;
  const double exponent =
      1 - static_cast<double>(pass_count_) / static_cast<double>(limits.hang_timeout_pass_count);
  return std::chrono::round<Duration>(limits.hang_timeout.minimum * std::pow(ratio, exponent));
}

Duration HangTimeoutEstimator::get_snapshot_delay(const ProgressSummary& progress) const {
  const analysis::Limits& limits = policy_.limits;
  const auto healthy_duration = get_healthy_no_progress_duration(progress);
  const Duration default_delay =
      healthy_duration
          ? std::min(limits.snapshot_delay.compute_timeout(*healthy_duration), limits.max_snapshot_delay)
          : limits.max_snapshot_delay;
  // A phase that a heartbeat declared as long is not a stall.
  if (progress.heartbeat_timeout && !policy_.stall_timeout)
    return std::min(*progress.heartbeat_timeout, limits.max_snapshot_delay);
  const auto base_timeout = get_base_timeout(progress);
  return base_timeout ? std::min(default_delay, base_timeout->timeout) : default_delay;
}

std::optional<Verdict> HangTimeoutEstimator::get_base_timeout(const ProgressSummary& progress) const {
  if (policy_.stall_timeout) return Verdict{VerdictReason::stall_option, *policy_.stall_timeout};
  if (progress.heartbeat_timeout)
    return Verdict{VerdictReason::heartbeat_deadline, *progress.heartbeat_timeout};
  if (const auto healthy_duration = get_healthy_no_progress_duration(progress)) {
    const Duration timeout = policy_.limits.hang_timeout.compute_timeout(*healthy_duration);
    if (timeout >= get_few_passes_timeout())
      return Verdict{pass_count_ != 0 ? VerdictReason::learned : VerdictReason::progress_interval, timeout,
                     healthy_duration};
    if (pass_count_ != 0)
      return Verdict{VerdictReason::few_passes, get_few_passes_timeout(), healthy_duration, pass_count_};
  }
  if (policy_.scenario_timeout) return Verdict{VerdictReason::scenario_limit, *policy_.scenario_timeout};
  if (policy_.run_timeout) return std::nullopt;
  return Verdict{VerdictReason::default_timeout, policy_.limits.no_baseline_timeout};
}

BackgroundActivity HangTimeoutEstimator::get_background_activity(const ProgressSummary& progress,
                                                                 const Diagnosis& diagnosis) const {
  if (diagnosis.has_tag(HangTag::moving)) return BackgroundActivity::heavy;
  const BackgroundActivity repeat_activity = !progress.is_repeating_output ? BackgroundActivity::none
                                             : repeats_output_when_healthy_ || pass_count_ == 0
                                                 ? BackgroundActivity::heavy
                                                 : BackgroundActivity::light;
  return std::max(progress.background_activity, repeat_activity);
}

std::optional<Verdict> HangTimeoutEstimator::get_hang_timeout(const ProgressSummary& progress,
                                                              const Diagnosis& diagnosis) const {
  const analysis::Limits& limits = policy_.limits;
  std::optional<Verdict> verdict = get_base_timeout(progress);
  if (!verdict || policy_.stall_timeout || progress.heartbeat_timeout) return verdict;
  if (diagnosis.has_tag(HangTag::computing) || progress.coverage == SnapshotCoverage::none)
    return std::nullopt;

  const auto found = signatures_.find(diagnosis.signature);
  const SignatureHistory history = found != signatures_.end() ? found->second : SignatureHistory{};
  const auto extend_timeout = [&](VerdictReason reason, Duration timeout) {
    if (timeout > verdict->timeout) verdict = {reason, timeout, verdict->healthy_no_progress_duration};
  };
  const BackgroundActivity background_activity = get_background_activity(progress, diagnosis);
  // The same location can wait for ever in one run, and for a known time in another.
  const bool has_new_timed_wait =
      progress.timed_wait_end > verdict->timeout && !history.has_outlasted_timed_wait;
  if (history.full_timeout_count >= limits.known_hang_min_count && !history.recovered &&
      !has_new_timed_wait && background_activity != BackgroundActivity::heavy &&
      progress.coverage == SnapshotCoverage::full &&
      history.consecutive_short_timeout_count + 1 < limits.full_timeout_interval) {
    const Duration healthy_duration =
        get_healthy_no_progress_duration(progress).value_or(progress.max_no_progress_duration);
    if (limits.known_hang_timeout.compute_timeout(healthy_duration) < verdict->timeout)
      verdict = {VerdictReason::known_signature, limits.known_hang_timeout.compute_timeout(healthy_duration),
                 healthy_duration};
  }
  const Duration heavy_activity_timeout =
      analysis::ScaledTimeout{limits.max_extension_factor, limits.no_baseline_timeout}.compute_timeout(
          verdict->timeout);
  if (background_activity != BackgroundActivity::none) {
    extend_timeout(
        verdict->reason == VerdictReason::known_signature ? VerdictReason::known_signature
                                                          : VerdictReason::extended,
        background_activity == BackgroundActivity::heavy
            ? heavy_activity_timeout
            : analysis::ScaledTimeout{limits.max_extension_factor}.compute_timeout(verdict->timeout));
  }
  if (progress.coverage == SnapshotCoverage::partial)
    extend_timeout(VerdictReason::not_observed, heavy_activity_timeout);
  if (diagnosis.has_tag(HangTag::holds_gpu) && history.full_timeout_count == 0)
    extend_timeout(VerdictReason::first_on_gpu, limits.first_gpu_run_timeout);
  if (verdict->reason == VerdictReason::known_signature) return verdict;
  if (!diagnosis.queues.empty() && diagnosis.queues.front().healthy_duration)
    extend_timeout(VerdictReason::learned,
                   limits.hang_timeout.compute_timeout(*diagnosis.queues.front().healthy_duration));
  if (diagnosis.has_tag(HangTag::external_wait) && diagnosis.ranks.empty() && !policy_.scenario_timeout)
    extend_timeout(VerdictReason::extended, heavy_activity_timeout);
  if (progress.timed_wait_end)
    extend_timeout(VerdictReason::timed_wait,
                   *progress.timed_wait_end + limits.known_hang_timeout.compute_timeout(
                                                  verdict->healthy_no_progress_duration.value_or(0s)));
  return verdict;
}

std::optional<Verdict> HangTimeoutEstimator::get_overdue_timeout() const {
  if (pass_count_ == 0 || policy_.run_timeout) return std::nullopt;
  const analysis::Limits& limits = policy_.limits;
  const double factor =
      std::max(1.0, static_cast<double>(limits.overdue_pass_count) / static_cast<double>(pass_count_));
  return Verdict{.reason = VerdictReason::overdue,
                 .timeout = std::chrono::round<Duration>(
                     limits.overdue_timeout.compute_timeout(max_run_duration_) * factor),
                 .pass_count = pass_count_,
                 .healthy_run_duration = max_run_duration_};
}

std::optional<Verdict> HangTimeoutEstimator::get_stall_failure_threshold(const ProgressSummary& progress,
                                                                         const Diagnosis& diagnosis) const {
  if (policy_.stall_timeout || progress.heartbeat_timeout || progress.coverage == SnapshotCoverage::none ||
      diagnosis.has_tag(HangTag::stopped))
    return std::nullopt;
  // Only passing runs can show that work takes too long.
  const bool may_be_working = diagnosis.is_working() || progress.coverage == SnapshotCoverage::partial ||
                              get_background_activity(progress, diagnosis) == BackgroundActivity::heavy;
  if (pass_count_ == 0 && may_be_working) return std::nullopt;
  const std::optional<Duration> healthy_duration = get_healthy_no_progress_duration(progress);
  const Duration threshold = policy_.limits.hang_timeout.compute_timeout(
      healthy_duration.value_or(progress.max_no_progress_duration));
  return Verdict{VerdictReason::campaign_ended,
                 std::max({threshold, progress.timed_wait_end.value_or(0s),
                           pass_count_ == 0 ? policy_.scenario_timeout.value_or(0s) : 0s}),
                 healthy_duration, pass_count_};
}

std::optional<Verdict> HangTimeoutEstimator::get_duration_failure_threshold() const {
  if (pass_count_ == 0) return std::nullopt;
  const analysis::ScaledTimeout threshold{policy_.limits.overdue_timeout.multiplier,
                                          policy_.limits.hang_timeout.minimum};
  return Verdict{.reason = VerdictReason::campaign_ended,
                 .timeout = threshold.compute_timeout(max_run_duration_),
                 .pass_count = pass_count_,
                 .healthy_run_duration = max_run_duration_};
}

}  // namespace hangtrap::watchdog
