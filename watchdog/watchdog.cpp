#include "watchdog/watchdog.hpp"

#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "analysis/diagnosis/rank_diagnosis.hpp"
#include "analysis/diagnosis/snapshot_progress.hpp"
#include "evidence/decision_log.hpp"
#include "watchdog/decision_log_text.hpp"

namespace hangtrap::watchdog {
namespace {

constexpr Duration stall_sampling_window = 500ms;
/// For threads that are known not to move: deadlocked or stopped ones.
constexpr Duration short_sampling_window = 100ms;
/// The interval between polls is this multiple of the duration of a poll.
constexpr int poll_interval_factor = 500;
constexpr Duration min_poll_interval = 500ms;
constexpr Duration max_metadata_interval = 60s;
/// A run that makes progress is polled this many times less often, to learn which of its threads write.
constexpr int progressing_poll_interval_factor = 2;

/// Returns true if a thread has no stack because stopping it could have interrupted its system call.
bool has_unsampled_threads(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.get_processes(), [](const Process& process) {
    return std::ranges::any_of(
        process.threads, [](const Thread& thread) { return thread.is_transferring && thread.stack.empty(); });
  });
}

/// Without --record, only a snapshot shows that a queue completes commands.
bool has_advancing_queue(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.diagnosis->root_cause_threads, [&](const ThreadLocation& location) {
    return snapshot.diagnosis->is_working() &&
           analysis::waits_for_advancing_queue(snapshot, location.pid, location.tid);
  });
}

}  // namespace

Watchdog::Watchdog(const analysis::Rules& rules, const HangTimeoutEstimator& timeout_estimator,
                   const TimeSource& time_source, WatchdogOptions options)
    : rules_(rules),
      timeout_estimator_(timeout_estimator),
      time_source_(time_source),
      options_(std::move(options)),
      progress_tracker_(rules, options_.progress_pattern, time_source) {
  if (!is_decision_log_enabled()) return;
  log_decision("watchdog", "first snapshot after {} without progress; initial hang timeout {}; --timeout {}",
               format_duration(timeout_estimator.get_snapshot_delay({})),
               format_hang_timeout(timeout_estimator.get_hang_timeout({}, {})),
               format_optional_duration(timeout_estimator.get_policy().run_timeout));
}

Action Watchdog::handle_tick() {
  end_stall_after_progress();
  if (progress_tracker_.get_active_time() < next_metadata_time_) return check_periodic_poll();
  next_metadata_time_ = progress_tracker_.get_active_time() +
                        std::min(2 * progress_tracker_.get_active_time(), max_metadata_interval);
  return action::CacheProcessMetadata{};
}

Action Watchdog::handle_interruption(bool may_interrupt) {
  may_interrupt_system_calls_ = may_interrupt;
  // The poll can find unflushed output, which counts as progress.
  return is_quiescent() ? request_poll(State::interruption) : request_interruption_snapshot();
}

Action Watchdog::handle_process_metadata_cached() {
  return check_periodic_poll();
}

Action Watchdog::handle_poll_result(const ProcessPollResult& result) {
  poll_end_time_ = time_source_.now();
  // A slow poll may have loaded symbols or waited for a CPU, so the shortest of the last few counts.
  recent_poll_durations_[poll_count_++ % recent_poll_durations_.size()] = poll_end_time_ - poll_start_time_;
  const Clock::duration typical_duration = std::ranges::min(recent_poll_durations_);
  poll_interval_ =
      std::clamp<Clock::duration>(typical_duration * poll_interval_factor, min_poll_interval, 10s);
  if (result.is_stopped != progress_tracker_.is_stopped())
    log_decision("watchdog", "run {}",
                 result.is_stopped ? "is stopped; hang timeout paused" : "continues; hang timeout resumed");
  if (!options_.progress_pattern) progress_tracker_.process_local_mpi_calls(result.mpi_calls);
  progress_tracker_.process_poll_result(result, options_.is_attached && !options_.progress_pattern);
  has_unconfirmed_wait_cycle_ = result.has_wait_cycle && is_quiescent();
  has_target_exited_ = result.have_all_exited;

  switch (state_) {
    case State::stall_start:
      if (!is_first_snapshot_due() || has_target_exited_) return check_run_timeout();
      progress_tracker_.mark_stall();
      return request_snapshot(state_, stall_sampling_window);
    case State::stall_refresh:
      if (!is_stall_ongoing() || progress_tracker_.is_stopped()) return check_run_timeout();
      return request_snapshot(state_, stall_sampling_window);
    case State::run_timeout:
    case State::overdue:
      return request_snapshot(state_, stall_sampling_window);
    case State::interruption:
      return request_interruption_snapshot();
    default:
      is_early_snapshot_due_ =
          is_quiescent() && !progress_tracker_.is_stopped() && !has_target_exited_ &&
          early_snapshot_schedule_.claim_snapshot(result, progress_tracker_.get_summary(),
                                                  progress_tracker_.get_no_progress_duration());
      return check_stopped_timeout();
  }
}

Action Watchdog::handle_snapshot(Snapshot snapshot, RemoteTaskStatus remote_task_status) {
  log_decision("watchdog", "snapshot taken: {}, coverage {}", format_diagnosis(*snapshot.diagnosis),
               format_coverage(remote_task_status.coverage));
  if (remote_task_status.is_queued) {
    log_decision("watchdog", "no-progress duration reset: the job is waiting in the batch queue");
    progress_tracker_.reset_no_progress_duration();
    queue_exit_time_ = progress_tracker_.get_active_time();
  }
  if (state_ != State::early_snapshot) latest_snapshot_coverage_ = remote_task_status.coverage;
  analysis::collect_stack_hashes(snapshot, captured_stacks_);
  const uint64_t progress_count = progress_tracker_.get_progress_count();
  progress_tracker_.add_required_threads(analysis::find_required_threads(snapshot));
  if (!options_.progress_pattern) progress_tracker_.process_remote_mpi_calls(remote_task_status.mpi_calls);
  if (has_advancing_queue(snapshot)) progress_tracker_.reset_no_progress_duration();
  if (state_ == State::stall_start && progress_tracker_.get_progress_count() != progress_count) {
    log_decision(
        "watchdog",
        "no stall: a GPU queue or a remote rank advances, or the run needs the timer thread that writes");
    return check_run_timeout();
  }
  if (!snapshot.samples.back().processes.empty()) latest_snapshot_ = snapshot;
  if (analysis::has_waiting_ranks(*snapshot.diagnosis)) {
    collective_snapshot_ = snapshot;
    burst_count_before_collective_snapshot_ = burst_count_before_snapshot_;
  }

  const TimeoutPolicy& policy = timeout_estimator_.get_policy();
  switch (state_) {
    case State::stopped_timeout:
      return request_termination(Outcome::hang, {VerdictReason::stopped, policy.limits.stopped_timeout},
                                 std::move(snapshot));
    case State::early_snapshot:
      has_unconfirmed_wait_cycle_ = snapshot.diagnosis->is_proven;
      // Without a baseline, the stall would be shown only after minutes. No timeout depends on this.
      if (analysis::has_waiting_ranks(*snapshot.diagnosis) &&
          (!snapshot.diagnosis->is_working() || progress_tracker_.get_summary().max_steady_state_duration) &&
          is_unusual_for_first_run(timeout_estimator_, progress_tracker_.get_summary(),
                                   *snapshot.no_progress_duration))
        progress_count_at_stuck_rank_ = progress_count_before_snapshot_;
      return check_deadlock();
    case State::deadlock_confirmation:
      if (!snapshot.diagnosis->is_proven) return check_stall_start();
      return request_termination(Outcome::hang, {VerdictReason::proven_deadlock}, std::move(snapshot));
    case State::stall_start:
      return begin_stall(std::move(snapshot));
    case State::stall_refresh:
      current_stall_->refresh(std::move(snapshot), latest_snapshot_coverage_);
      return check_hang_timeout();
    case State::overdue:
      return handle_overdue_snapshot(std::move(snapshot));
    case State::run_timeout: {
      const Outcome outcome = classify_run_timeout(snapshot);
      return request_termination(outcome, {VerdictReason::timeout_option, *policy.run_timeout},
                                 std::move(snapshot));
    }
    case State::interruption:
      // The run exited during the snapshot.
      if (snapshot.samples.back().processes.empty()) return action::Wait{};
      if (is_interrupted_in_stall_) return begin_stall(std::move(snapshot));
      return action::StoreInterruption{std::move(snapshot)};
    default:
      return request_termination(pending_outcome_, pending_verdict_, std::move(snapshot));
  }
}

Action Watchdog::handle_stall_stored(Snapshot snapshot) {
  // The system state can have changed the diagnosis.
  current_stall_->replace_snapshot(std::move(snapshot));
  return continue_after_stall_start();
}

std::vector<Stall> Watchdog::get_stalls() const {
  std::vector<Stall> stalls = stall_log_.get_stalls(progress_tracker_.get_history().get_burst_count());
  if (current_stall_)
    stalls[current_stall_->get_index()].duration = progress_tracker_.get_marked_stall_duration();
  return stalls;
}

std::optional<size_t> Watchdog::get_current_stall_index() const {
  return is_stall_ongoing() ? std::optional(current_stall_->get_index()) : std::nullopt;
}

Action Watchdog::check_periodic_poll() {
  const bool is_due =
      is_quiescent()
          ? time_source_.now() >= poll_end_time_ + poll_interval_
          : progress_tracker_.get_active_time() >= min_poll_interval &&
                time_source_.now() >= poll_end_time_ + poll_interval_ * progressing_poll_interval_factor;
  // The interval can be several seconds, which would delay the display of a parallel job's first stall.
  const auto is_unusual = [&](Duration duration) {
    return is_unusual_for_first_run(timeout_estimator_, progress_tracker_.get_summary(), duration);
  };
  const Duration duration = progress_tracker_.get_no_progress_duration();
  const auto poll_age = std::chrono::ceil<Duration>(time_source_.now() - poll_end_time_);
  const bool has_become_unusual = poll_age >= min_poll_interval && !progress_tracker_.is_stopped() &&
                                  is_unusual(duration) && !is_unusual(duration - poll_age);
  if (is_due || has_become_unusual) return request_poll(State::periodic_poll);
  return check_stopped_timeout();
}

Action Watchdog::check_stopped_timeout() {
  if (verdict_progress_count_ == progress_tracker_.get_progress_count()) return action::Wait{};
  if (!progress_tracker_.is_stopped() || is_run_timeout_exceeded()) return check_deadlock();
  if (progress_tracker_.get_time_stopped_since_progress() <
      timeout_estimator_.get_policy().limits.stopped_timeout)
    return action::Wait{};
  return request_snapshot(State::stopped_timeout, short_sampling_window);
}

Action Watchdog::check_deadlock() {
  if (!std::exchange(has_unconfirmed_wait_cycle_, false)) return check_early_snapshot();
  return request_snapshot(State::deadlock_confirmation, short_sampling_window);
}

Action Watchdog::check_early_snapshot() {
  if (!std::exchange(is_early_snapshot_due_, false) || (!current_stall_ && is_first_snapshot_due()))
    return check_stall_start();
  if (!current_stall_) progress_tracker_.mark_stall();
  return request_snapshot(State::early_snapshot, short_sampling_window);
}

Action Watchdog::check_stall_start() {
  if (current_stall_) return check_stall_refresh();
  return is_first_snapshot_due() ? request_poll(State::stall_start) : check_run_timeout();
}

Action Watchdog::check_stall_refresh() {
  // A run can move to another code location, or from a computation into a hang, without any output.
  const Duration snapshot_age = current_stall_->get_snapshot_age();
  const Duration refresh_interval =
      std::min(rules_.limits.max_snapshot_delay,
               std::max<Duration>(progress_tracker_.get_no_progress_duration() / 2, 2s));
  // With --stall the diagnosis matters only if it decides whether a timer thread's output counts.
  const bool is_diagnosis_needed =
      !timeout_estimator_.get_policy().stall_timeout ||
      progress_tracker_.get_no_timer_output_duration() < progress_tracker_.get_no_progress_duration();
  if ((is_diagnosis_needed && snapshot_age >= refresh_interval) ||
      (is_hang_timeout_exceeded() && snapshot_age > ProgressTracker::tick_interval))
    return request_poll(State::stall_refresh);
  return check_hang_timeout();
}

Action Watchdog::check_hang_timeout() {
  current_stall_->log_hang_timeout();
  const Snapshot& snapshot = current_stall_->get_snapshot();
  if (is_stall_ongoing() && snapshot.diagnosis->is_proven)
    return request_termination(Outcome::hang, {VerdictReason::proven_deadlock}, snapshot);
  if (!is_hang_timeout_exceeded() || snapshot.diagnosis->has_tag(HangTag::stopped))
    return check_run_timeout();
  return request_termination(Outcome::hang, *current_stall_->get_hang_timeout(), snapshot);
}

Action Watchdog::check_run_timeout() {
  return is_run_timeout_exceeded() ? request_poll(State::run_timeout) : check_overdue();
}

Action Watchdog::check_overdue() {
  const std::optional<Verdict> timeout = get_overdue_timeout();
  const bool is_overdue =
      timeout && get_run_duration() >= timeout->timeout && !progress_tracker_.is_stopped();
  return is_overdue ? request_poll(State::overdue) : action::Wait{};
}

Action Watchdog::handle_overdue_snapshot(Snapshot snapshot) {
  // Jobs may be waiting in the queue of a batch system that is down.
  if (latest_snapshot_coverage_ == SnapshotCoverage::none)
    queue_exit_time_ = progress_tracker_.get_active_time();
  const std::optional<Verdict> timeout = get_overdue_timeout();
  if (!timeout || get_run_duration() < timeout->timeout || snapshot.samples.back().processes.empty())
    return action::Wait{};
  return request_termination(classify_overdue_run(), *timeout, std::move(snapshot));
}

std::string_view Watchdog::get_snapshot_reason(State state) {
  switch (state) {
    case State::stopped_timeout:
      return "stopped for longer than limits.stopped";
    case State::early_snapshot:
      return "threads wait, or a test runner may time out";
    case State::deadlock_confirmation:
      return "a deadlock needs confirmation";
    case State::stall_start:
      return "first snapshot of a stall";
    case State::stall_refresh:
      return "the stall's snapshot is out of date";
    case State::run_timeout:
      return "--timeout expired";
    case State::overdue:
      return "the run lasts far longer than the passing runs";
    case State::interruption:
      return "the run is being interrupted";
    default:
      return "threads in system calls have no stack yet";
  }
}

Action Watchdog::request_poll(State state) {
  state_ = state;
  poll_start_time_ = time_source_.now();
  return action::PollProcesses{};
}

Action Watchdog::request_snapshot(State state, Duration sampling_window, bool may_interrupt) {
  log_decision("watchdog", "taking a snapshot ({}): run age {}, no progress for {}",
               get_snapshot_reason(state), format_duration(progress_tracker_.get_active_time()),
               format_duration(progress_tracker_.get_no_progress_duration()));
  state_ = state;
  progress_count_before_snapshot_ = progress_tracker_.get_progress_count();
  burst_count_before_snapshot_ = progress_tracker_.get_history().get_burst_count();
  return action::TakeSnapshot{.sampling_window = sampling_window,
                              .may_interrupt = may_interrupt,
                              .no_progress_duration = progress_tracker_.get_no_progress_duration(),
                              .phase = progress_tracker_.get_phase(),
                              .has_only_repeated_output = progress_tracker_.has_only_repeated_output(),
                              .previous_snapshot = current_stall_ ? &current_stall_->get_snapshot() : nullptr,
                              .is_early = state == State::early_snapshot,
                              .healthy_stacks = &timeout_estimator_.get_healthy_stacks()};
}

Action Watchdog::request_interruption_snapshot() {
  end_stall_after_progress();
  if ((!is_quiescent() && !has_exceeded_healthy_duration()) || has_target_exited_) return action::Wait{};
  const ProgressSummary summary = progress_tracker_.get_summary();
  const Duration baseline_duration =
      timeout_estimator_.get_healthy_no_progress_duration(summary).value_or(summary.max_no_progress_duration);
  is_interrupted_in_stall_ =
      current_stall_ || progress_tracker_.get_no_progress_duration() >=
                            rules_.limits.snapshot_delay.compute_timeout(baseline_duration);
  progress_tracker_.mark_stall();
  return request_snapshot(State::interruption, stall_sampling_window, may_interrupt_system_calls_);
}

Action Watchdog::request_termination(Outcome outcome, Verdict verdict, Snapshot snapshot) {
  // Interrupting a system call is harmless in a run that is about to be terminated.
  if (state_ != State::final_snapshot && !options_.is_attached && has_unsampled_threads(snapshot)) {
    pending_outcome_ = outcome;
    pending_verdict_ = verdict;
    return request_snapshot(State::final_snapshot, stall_sampling_window, true);
  }
  log_decision("watchdog", "verdict {}: limit {}; no progress for {}, run age {}, stopped for {}",
               get_enum_name(outcome), format_hang_timeout(verdict),
               format_duration(progress_tracker_.get_no_progress_duration()),
               format_duration(progress_tracker_.get_active_time()),
               format_duration(progress_tracker_.get_time_stopped()));
  state_ = State::periodic_poll;
  if (options_.is_attached) verdict_progress_count_ = progress_tracker_.get_progress_count();
  snapshot.declared_hung = outcome == Outcome::hang;
  return action::Terminate{{outcome, verdict, std::move(snapshot)}};
}

Action Watchdog::begin_stall(Snapshot snapshot) {
  // The run made progress and exited just before the snapshot.
  if (snapshot.get_processes().empty() &&
      progress_tracker_.get_progress_count() != progress_count_before_snapshot_)
    return continue_after_stall_start();
  // The snapshot of an interruption replaces the earlier one of the same stall.
  if (current_stall_) {
    stall_log_.set_signature(current_stall_->get_index(), snapshot.diagnosis->signature);
    current_stall_->refresh(snapshot, latest_snapshot_coverage_);
  } else {
    const size_t index = stall_log_.begin_stall(snapshot.diagnosis->signature, burst_count_before_snapshot_);
    current_stall_.emplace(progress_tracker_, timeout_estimator_, snapshot, latest_snapshot_coverage_,
                           progress_count_before_snapshot_, index);
  }
  log_decision("watchdog", "stall {} begins: first-snapshot threshold {}", current_stall_->get_index(),
               format_duration(timeout_estimator_.get_snapshot_delay(progress_tracker_.get_summary())));
  return action::StoreStall{std::move(snapshot), current_stall_->get_index()};
}

Action Watchdog::continue_after_stall_start() {
  if (state_ == State::interruption) return action::Wait{};
  return current_stall_ ? check_stall_refresh() : check_run_timeout();
}

void Watchdog::end_stall_after_progress() {
  if (!current_stall_ || is_stall_ongoing()) return;
  stall_log_.set_duration(current_stall_->get_index(), progress_tracker_.get_marked_stall_duration());
  log_decision("watchdog", "stall {} ended with progress after {}", current_stall_->get_index(),
               format_duration(progress_tracker_.get_marked_stall_duration()));
  current_stall_.reset();
}

}  // namespace hangtrap::watchdog
