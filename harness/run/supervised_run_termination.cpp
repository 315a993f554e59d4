// How a run is signaled, and how its processes are ended.
#include <thread>

#include "evidence/decision_log.hpp"
#include "harness/run/exit_classification.hpp"
#include "harness/run/supervised_run.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::harness {
namespace {

/// A batch system that has signaled hangtrap allows little time.
constexpr Duration interrupted_step_timeout = 10s;

/// A killed process can stay in the driver indefinitely, with SIGKILL pending.
bool is_any_alive(const std::vector<pid_t>& processes) {
  const auto is_alive = [](pid_t process) {
    const pid_t thread = os::find_live_thread(process);
    const auto stat = os::read_stat(thread);
    return stat && !stat->is_dead() && !stat->exiting &&
           !os::is_signal_in_mask(os::read_proc_entry(thread, "status"), "SigPnd", SIGKILL);
  };
  return os::run_with_timeout(2s, [=] { return std::ranges::any_of(processes, is_alive); }).value_or(false);
}

}  // namespace

void SupervisedRun::forward_signals() {
  for (size_t index = 0; index < ForwardedSignals::signal_numbers.size(); ++index) {
    if (received_signal_counts_[index] != forwarded_signal_counts_[index])
      job_context_.supervisor->forward_signal(ForwardedSignals::signal_numbers[index]);
  }
  forwarded_signal_counts_ = received_signal_counts_;
}

bool SupervisedRun::was_ended_by_forwarded_signal(int wait_status) const {
  for (size_t index = 0; index < ForwardedSignals::signal_numbers.size(); ++index) {
    if (get_terminating_signal(wait_status) == ForwardedSignals::signal_numbers[index])
      return forwarded_signals_.read_counts()[index] != initial_signal_counts_[index];
  }
  return false;
}

void SupervisedRun::wait_for_checkpoint() {
  if (!os::is_signal_pending(SIGTERM)) return;
  is_terminating_ = true;
  job_context_.supervisor->forward_signal(SIGTERM);
  const Duration timeout = campaign_context_.rules.limits.checkpoint_timeout;
  log_decision("run", "run {}: SIGTERM forwarded; waiting up to {} for it to exit", run_.number,
               format_duration(timeout));
  const capture::CaptureTarget target = job_context_.supervisor->make_target();
  executor_.run_while_draining_output([&] {
    bool is_reported = false;
    for (const Clock::time_point start = Clock::now();
         get_time_since(start) < timeout && !os::is_signal_pending(SIGINT) &&
         is_any_alive(target.list_processes());
         std::this_thread::sleep_for(watchdog::ProgressTracker::tick_interval)) {
      if (get_time_since(start) > 1s && !std::exchange(is_reported, true))
        report_message("still running after SIGTERM; waiting up to " + format_duration(timeout) +
                       " for it to exit, or until Ctrl-C");
    }
  });
}

void SupervisedRun::terminate_processes(Duration exit_timeout) {
  is_terminating_ = true;
  const TerminateRequest request{exit_timeout, campaign_context_.rules.limits.termination_grace_period};
  log_decision("run", "run {}: terminating its processes after {}, with a grace period of {}", run_.number,
               format_duration(exit_timeout),
               format_duration(campaign_context_.rules.limits.termination_grace_period));
  const TerminateResponse termination = executor_.run_while_draining_output([&] {
    const bool cancels_steps = exit_timeout == 0s;
    const bool is_aborted = session_.is_aborted();
    if (cancels_steps) remote_tasks_.find_steps(is_aborted);
    TerminateResponse result = job_context_.supervisor->terminate_run(request);
    has_surviving_step_ =
        cancels_steps &&
        !remote_tasks_.terminate_steps(is_aborted ? interrupted_step_timeout
                                                  : campaign_context_.rules.limits.health_probe_timeout);
    return result;
  });
  if (has_surviving_step_)
    run_.missing_evidence.push_back(
        {"the end of the run's tasks",
         "one survived SIGKILL on some node, or the node or Slurm did not respond"});
  log_decision("run", "run {}: termination finished; {} processes survived SIGKILL", run_.number,
               termination.survivors.size());
  run_.unkillable_pids = termination.survivors;
  if (exit_timeout > 0s)
    run_.orphaned_processes.assign(termination.terminated_names.begin(), termination.terminated_names.end());
}

}  // namespace hangtrap::harness
