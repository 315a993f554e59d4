#include "harness/campaign/session_state.hpp"

#include "evidence/decision_log.hpp"
#include "evidence/journal_reader.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stalled_file_system.hpp"

namespace hangtrap::harness {

SessionState::SessionState(const CampaignContext& context, const ConfigurationMatrix& matrix,
                           const Campaign& campaign, RunStore& run_store, unsigned session_number)
    : context_(context),
      run_store_(run_store),
      session_number_(session_number),
      scheduler_(context_.plan, matrix.resolved_configurations.size()),
      statistics_(campaign.configurations),
      has_started_configuration_(matrix.resolved_configurations.size()) {
  const Plan& plan = context_.plan;
  watchdog::HangTimeoutEstimator timeout_estimator(
      {context_.rules.limits, plan.stall, plan.timeout,
       matrix.scenario ? std::optional(matrix.scenario->stall_timeout) : std::nullopt});
  for (const Run& calibration_run : context_.calibration_runs)
    timeout_estimator.learn_from_run(calibration_run);
  timeout_estimators_.assign(matrix.resolved_configurations.size(), timeout_estimator);
  Duration elapsed{};
  for (const CampaignSession& session : list_sessions(context_.output_directory)) {
    analysis::Timeline timeline;
    std::vector<MissingEvidence> ignored_missing_evidence;
    for_each_run(
        context_.output_directory, session, timeout_estimators_.size(),
        [&](const Run& run) { timeline.add_run(run), restore_run(run); }, ignored_missing_evidence);
    elapsed += timeline.end - timeline.start;
  }
  previous_run_count_ = statistics_.get_run_count();
  start_time_ = Clock::now() - elapsed;
  if (plan.time_limit)
    deadline_ =
        context_.restarts_time_limit ? make_deadline(*plan.time_limit) : start_time_ + *plan.time_limit;
}

void SessionState::restore_run(const Run& run) {
  scheduler_.restore_run(run);
  gpu_dump_policy_.observe_run(run);
  chaos_session_.restore_run(run);
  run_store_.register_run_for_retention(run);
  timeout_estimators_[run.configuration].learn_from_run(run);
  statistics_.add_run(run);
}

SessionResult SessionState::describe_storage_failure(std::error_code error) const {
  if (os::is_out_of_space(error)) return {StopReason::disk_full, error.message()};
  return {StopReason::error, "cannot write to the output directory " + context_.output_directory.get_path() +
                                 ": " + error.message()};
}

std::optional<SessionState::ScheduledRun> SessionState::begin_run() {
  if (const std::error_code error = run_store_.get_failure()) {
    const SessionResult failure = describe_storage_failure(error);
    request_stop(failure.stop_reason, failure.error);
  }
  std::unique_lock lock(mutex_);
  while (pause_count_ != 0 && !is_stopped_ && !is_expired_or_aborted()) changed_.wait_for(lock, 100ms);
  if (is_stopped_ || is_expired_or_aborted()) {
    log_decision("campaign", "no further run starts: {}",
                 is_stopped_    ? "the campaign was stopped"
                 : is_aborted() ? "hangtrap received a signal"
                                : "the --for time limit expired");
    return std::nullopt;
  }
  const auto& limit = context_.plan.time_limit;
  std::optional<Run> run = scheduler_.schedule_next_run(
      limit ? *limit - std::chrono::ceil<Duration>(deadline_ - Clock::now()) : Duration());
  if (!run) {
    log_decision("campaign",
                 "no further run starts: every configuration has reached its run count or only skips");
    return std::nullopt;
  }
  ++active_run_count_;
  run->session_number = session_number_;
  const uint32_t configuration = run->configuration;
  const bool is_first = !has_started_configuration_[configuration];
  has_started_configuration_[configuration] = true;
  return ScheduledRun{std::move(*run), timeout_estimators_[configuration], is_first};
}

bool SessionState::end_run(const Run& run, const Snapshot* snapshot, bool pauses_scheduling) {
  const Plan& plan = context_.plan;
  const bool is_target_failure =
      is_failure(run) && (plan.until_signature.empty() || plan.until_signature == run.signature);
  if (run.kept_pid || (plan.until_failure && is_target_failure)) {
    log_decision("campaign", "run {} ends the campaign: {}", run.number,
                 run.kept_pid ? "it is left running" : "it is the failure that the plan runs until");
    request_stop(StopReason::done);
  }
  const std::lock_guard lock(mutex_);
  --active_run_count_;
  suspect_runs_.erase(run.number);
  pause_count_ += pauses_scheduling ? 1 : 0;
  scheduler_.record_run_end(run);
  timeout_estimators_[run.configuration].learn_from_run(run);
  context_.observer.on_run_finished(run, snapshot);
  changed_.notify_all();
  return statistics_.add_run(run);
}

void SessionState::resume_scheduling() {
  const std::lock_guard lock(mutex_);
  --pause_count_;
  changed_.notify_all();
}

bool SessionState::wait_for_active_runs() {
  std::unique_lock lock(mutex_);
  const auto wait = [&](Deadline deadline) {
    while (active_run_count_ != 0 && !is_aborted() && Clock::now() < deadline) changed_.wait_for(lock, 100ms);
  };
  wait(make_deadline(context_.rules.limits.command_timeout));
  is_interrupting_runs_ = true;
  wait(make_deadline(context_.rules.limits.command_timeout + context_.rules.limits.health_probe_timeout));
  is_interrupting_runs_ = active_run_count_ != 0;
  return active_run_count_ == 0;
}

void SessionState::request_stop(StopReason reason, std::string error) {
  log_decision("campaign", "stopping: {}{}{}", get_enum_name(reason), error.empty() ? "" : ": ", error);
  const std::lock_guard lock(mutex_);
  if (!result_ || result_->stop_reason == StopReason::done) result_ = {reason, std::move(error)};
  is_stopped_ = true;
  if (reason == StopReason::error || reason == StopReason::disk_full) has_failed_ = true;
}

bool SessionState::is_aborted() const {
  return has_failed_ || context_.interrupt_signals.has_pending_signal();
}

bool SessionState::is_expired_or_aborted() const {
  return Clock::now() >= deadline_ || is_aborted();
}

bool SessionState::should_interrupt_runs() const {
  return is_interrupting_runs_ || is_expired_or_aborted();
}

SessionResult SessionState::get_result() const {
  const std::lock_guard lock(mutex_);
  if (const std::error_code error = run_store_.get_failure();
      error && (!has_failed_ || error == os::make_stalled_file_system_error()))
    return describe_storage_failure(error);
  return result_.value_or(
      SessionResult{context_.interrupt_signals.has_pending_signal() ? StopReason::signal : StopReason::done});
}

bool SessionState::has_passed(uint32_t configuration) const {
  const std::lock_guard lock(mutex_);
  const analysis::FailureRate rate = statistics_.get_results()[configuration].rate;
  return rate.run_count > rate.failure_count;
}

void SessionState::learn_healthy_stacks(uint32_t configuration, const analysis::StackHashes& hashes) {
  const std::lock_guard lock(mutex_);
  timeout_estimators_[configuration].learn_healthy_stacks(hashes);
}

void SessionState::set_forecast(const Run& run,
                                const std::optional<watchdog::TerminationForecast>& forecast) {
  const std::lock_guard lock(mutex_);
  suspect_runs_.erase(run.number);
  if (forecast) suspect_runs_.emplace(run.number, *forecast);
}

void SessionState::report_progress() {
  const std::lock_guard lock(mutex_);
  const std::optional<uint64_t> planned_run_count =
      context_.plan.runs ? std::optional(*context_.plan.runs * timeout_estimators_.size()) : std::nullopt;
  context_.observer.on_progress(
      {statistics_, previous_run_count_, planned_run_count, deadline_, suspect_runs_});
}

}  // namespace hangtrap::harness
