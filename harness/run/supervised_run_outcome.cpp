// How a run's exit and the watchdog's verdict determine its outcome.
#include <sys/wait.h>

#include "evidence/decision_log.hpp"
#include "harness/run/exit_classification.hpp"
#include "harness/run/supervised_run.hpp"

namespace hangtrap::harness {
namespace {

/// Time for the last process of a pipeline to flush its output.
constexpr Duration remaining_process_timeout = 200ms;
constexpr Duration signal_delivery_delay = 300ms;
/// The status of timeout(1) when it has terminated its command.
constexpr int timeout_command_exit_code = 124;

}  // namespace

void SupervisedRun::handle_exit() {
  const bool just_crashed = has_just_crashed();
  // A batch system signals all processes of a job at once, and the run can receive the signal first.
  const bool is_interrupted = os::wait_for_event(
      campaign_context_.interrupt_signals.get_descriptor(), POLLIN,
      make_deadline(is_terminated_by_request(exit_->status) ? signal_delivery_delay : 0ms));
  // A script dies of SIGTERM immediately, while the program that it started saves a checkpoint.
  if (exit_->has_remaining_processes) wait_for_checkpoint();
  if (exit_->has_remaining_processes) terminate_processes(remaining_process_timeout);
  read_output();
  classify_exit(run_, exit_->status, record_.get_log().get_output_tail(), crash_ ? &*crash_ : nullptr,
                just_crashed);
  if (const auto& scenario = matrix_.scenario)
    classify_scenario_exit(run_, *scenario, record_.get_log().get_output_tail());
  log_decision("run", "run {}: exit classified as {}: {} {}, recent crash {}, processes left running {}",
               run_.number, get_enum_name(run_.outcome), WIFSIGNALED(exit_->status) ? "signal" : "exit code",
               WIFSIGNALED(exit_->status) ? WTERMSIG(exit_->status) : WEXITSTATUS(exit_->status),
               just_crashed, exit_->has_remaining_processes);
  // A SIGTERM handler can exit with status 0, even in a hung run.
  if ((is_interrupted && !just_crashed) ||
      (is_failure(run_) && was_ended_by_forwarded_signal(exit_->status))) {
    log_decision("run", "run {} counts as interrupted: {}", run_.number,
                 is_interrupted ? "hangtrap received a signal as it exited" : "a forwarded signal ended it");
    run_ = {.session_number = run_.session_number,
            .number = run_.number,
            .configuration = run_.configuration,
            .started = run_.started,
            .outcome = Outcome::interrupted,
            .duration = run_.duration,
            .stalls = run_.stalls,
            .unkillable_pids = run_.unkillable_pids};
    if (!snapshot_ && !watchdog_.get_current_stall_index() &&
        watchdog_.get_progress_tracker().get_no_progress_duration() >=
            campaign_context_.rules.limits.snapshot_delay.minimum)
      run_.missing_evidence.push_back(
          {"the stacks of an interrupted run",
           "an external signal terminated the run before they could be captured"});
    return;
  }
  snapshot_.reset();
  if (crash_ && run_.signature == crash_->diagnosis->signature) snapshot_ = std::move(crash_);
}

void SupervisedRun::record_verdict(watchdog::WatchdogResult watchdog_result,
                                   std::optional<size_t> stall_index) {
  run_.outcome = watchdog_result.outcome;
  run_.verdict = watchdog_result.verdict;
  run_.signature = watchdog_result.snapshot.diagnosis->signature;
  snapshot_ = std::move(watchdog_result.snapshot);
  record_.record_watchdog_result(*snapshot_, stall_index);
}

bool SupervisedRun::record_late_verdict(std::optional<watchdog::WatchdogResult> watchdog_result) {
  if (!watchdog_result) return false;
  log_decision("run", "run {} counts as a {}: {}", run_.number, get_enum_name(watchdog_result->outcome),
               get_enum_name(watchdog_result->verdict.reason));
  executor_.add_system_state(watchdog_result->snapshot);
  const bool has_unrecovered_stall = !run_.stalls.empty() && !run_.stalls.back().recovered;
  record_verdict(std::move(*watchdog_result),
                 has_unrecovered_stall ? std::optional(run_.stalls.size() - 1) : std::nullopt);
  return true;
}

void SupervisedRun::handle_watchdog_result(watchdog::WatchdogResult watchdog_result) {
  record_verdict(std::move(watchdog_result), watchdog_.get_current_stall_index());
  save_cores(*snapshot_);
  if (campaign_context_.plan.keep && run_.outcome == Outcome::hang) {
    const auto& root_cause_threads = snapshot_->diagnosis->root_cause_threads;
    run_.kept_pid = root_cause_threads.empty() ? pid_ : root_cause_threads.front().pid;
    log_decision("run", "run {}: pid {} is left running because of --keep", run_.number, *run_.kept_pid);
    read_output();
    return job_context_.supervisor->release_run(output_.get_reader(), heartbeats_.get_reader());
  }
  executor_.run_while_draining_output(
      [&] { gpu_cores_.trigger_dumps(*snapshot_, job_context_.supervisor->make_target()); });
  terminate_processes(0s);
  snapshot_->unkillable_pids = run_.unkillable_pids;
}

void SupervisedRun::review_exited_run() {
  if (run_.outcome == Outcome::pass) {
    for (Stall& stall : run_.stalls) stall.recovered = true;
    if (!watchdog_.get_captured_stacks().empty())
      session_.learn_healthy_stacks(run_.configuration, watchdog_.get_captured_stacks());
    return;
  }
  // A run that prints an error and then fails has not recovered.
  if (!run_.stalls.empty()) run_.stalls.back().recovered = false;
  if (run_.outcome == Outcome::interrupted) {
    record_late_verdict(watchdog_.judge_interrupted_run());
  } else if (run_.outcome == Outcome::fail || (run_.outcome == Outcome::crash && has_collective_timed_out_)) {
    if (is_runner_timeout_pending_ || run_.exit_code == timeout_command_exit_code)
      runner_timeout_result_ = watchdog_.judge_runner_timeout();
    if (record_late_verdict(std::move(runner_timeout_result_))) run_.message.clear();
  }
}

}  // namespace hangtrap::harness
