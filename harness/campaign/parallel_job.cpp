#include "harness/campaign/parallel_job.hpp"

#include "evidence/decision_log.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/stalled_file_system.hpp"
#include "os/process/environment.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/resource_limits.hpp"

namespace hangtrap::harness {

ParallelJob::ParallelJob(SupervisedRun::Dependencies run_dependencies, const HealthProbe& health_probe,
                         unsigned job_index, std::optional<Assignment> gpus,
                         const capture::SystemMonitor& baseline_monitor)
    : run_dependencies_(std::move(run_dependencies)),
      health_probe_(health_probe),
      job_index_(job_index),
      gpu_assignment_(std::move(gpus)),
      job_context_(context_.plan, context_.rules, context_.output_directory, baseline_monitor),
      hook_runner_(context_.output_directory,
                   [this] { return session_.report_progress(), !session_.is_aborted(); }),
      probe_runner_(context_.output_directory,
                    [this] { return session_.report_progress(), !session_.is_aborted(); }) {}

std::vector<std::string> ParallelJob::build_environment(const Run& run) const {
  std::vector<std::string> environment = configurations_[run.configuration].command.environment;
  os::set_variable(environment, "HANGTRAP_RUN", std::to_string(run.number));
  os::set_variable(environment, "HANGTRAP_JOB", std::to_string(job_index_));
  if (gpu_assignment_) gpu_assignment_->apply_to(environment);
  return environment;
}

bool ParallelJob::run_hook(std::string_view title, const std::string& script, const Run& run) {
  if (script.empty()) return true;
  // The script may read the journal.
  job_context_.storage_worker.wait_until_idle();
  const CommandResult result =
      hook_runner_.run_script(title, script, build_environment(run), context_.rules.limits.command_timeout);
  if (result != CommandResult::succeeded && !session_.is_aborted())
    session_.request_stop(StopReason::error, hook_runner_.format_error(title, result));
  return result == CommandResult::succeeded;
}

void ParallelJob::run_on_finding_hook(const Run& run, const Snapshot* snapshot) {
  if (context_.plan.hooks.on_finding.empty()) return;
  std::vector<std::string> environment = build_environment(run);
  set_finding_variables(environment, context_.output_directory, get_enum_name(run.outcome), run.signature,
                        context_.observer.format_summary(run, snapshot));
  const CommandResult result = hook_runner_.run_script("on_finding", context_.plan.hooks.on_finding,
                                                       environment, context_.rules.limits.command_timeout);
  if (result != CommandResult::succeeded)
    session_.notify_observer([&](CampaignObserver& observer) {
      observer.on_message(run, hook_runner_.format_error("on_finding", result));
    });
}

void ParallelJob::check_health(const Run& run, const Snapshot* snapshot, bool has_surviving_step) {
  // A configuration that has never passed may hang the probe too, on a healthy machine.
  const Run reference_run{
      .number = run.number,
      .configuration = session_.has_passed(run.configuration) || !context_.plan.hooks.health.empty()
                           ? run.configuration
                           : 0};
  HealthProbe::ProbeContext probe_context{build_environment(reference_run),
                                          configurations_[reference_run.configuration].command.environment ==
                                              configurations_[0].command.environment};
  for (size_t process_index = 0; snapshot != nullptr && process_index < snapshot->get_processes().size();
       ++process_index)
    std::ranges::copy(snapshot->get_processes()[process_index].modules,
                      std::back_inserter(probe_context.loaded_modules));
  const auto has_survivors = [&] {
    // A driver can take a long time to tear down a killed process.
    const auto is_alive = [&] {
      const auto check_survivors = [unkillable_pids = run.unkillable_pids] {
        return std::ranges::any_of(unkillable_pids, [](pid_t pid) { return os::find_live_thread(pid) != 0; });
      };
      return !run.unkillable_pids.empty() && os::run_with_timeout(2s, check_survivors).value_or(true);
    };
    for (const Deadline deadline = make_deadline(context_.rules.limits.health_probe_timeout / 6);
         is_alive() && Clock::now() < deadline && probe_runner_.sleep_interruptibly(50ms);)
      continue;
    return is_alive();
  };
  UnresponsiveGpuEvent gpu_event{run.number, has_surviving_step || has_survivors()};
  const bool is_unresponsive =
      gpu_event.unkillable || health_probe_.detect_unresponsive_gpu(probe_runner_, probe_context);
  log_decision("campaign", "health check after run {}: {}", run.number,
               gpu_event.unkillable ? "a local or remote process survived SIGKILL"
               : is_unresponsive    ? "the health probe failed"
                                    : "passed");
  if (!is_unresponsive) return;
  job_context_.system_monitor.get_post_run_store().record_unresponsive_gpu(gpu_event);
  if (!context_.plan.hooks.recover.empty() && session_.wait_for_active_runs()) {
    session_.notify_observer([&](CampaignObserver& observer) {
      observer.on_message(run, "the GPU or driver is unresponsive; running the plan's recover command");
    });
    const CommandResult result =
        hook_runner_.run_script("recover", context_.plan.hooks.recover, build_environment(run),
                                context_.rules.limits.command_timeout);
    gpu_event.recovered = result == CommandResult::succeeded && !has_survivors() &&
                          !health_probe_.detect_unresponsive_gpu(probe_runner_, probe_context);
    job_context_.system_monitor.get_post_run_store().record_unresponsive_gpu(gpu_event);
  }
  if (!gpu_event.recovered) session_.request_stop(StopReason::gpu_unresponsive);
}

void ParallelJob::execute_scheduled_run(SessionState::ScheduledRun scheduled) {
  const Hooks& hooks = context_.plan.hooks;
  if (!run_hook("before_each", hooks.before_each, scheduled.run)) return;
  std::optional<SupervisorClient>& supervisor = job_context_.supervisor;
  if (!supervisor || supervisor->is_disconnected()) supervisor.emplace();
  scheduled.run.started = get_current_timestamp();
  if (gpu_assignment_)
    scheduled.run.gpus = gpu_assignment_->get_variable_name() + '=' + gpu_assignment_->value;
  std::vector<std::string> environment = build_environment(scheduled.run);
  SupervisedRun supervised(run_dependencies_, job_context_, std::move(scheduled), std::move(environment));
  const Run run = supervised.execute_run();
  // Unkillable processes stay with the old supervisor, so that they are not attributed to the next run.
  if (!run.unkillable_pids.empty()) supervisor.reset();

  const bool needs_health_check =
      !run.kept_pid &&
      (run.outcome == Outcome::hang || run.outcome == Outcome::timeout || !run.unkillable_pids.empty());
  const bool is_new_finding = session_.end_run(run, supervised.get_snapshot(), needs_health_check);
  if (needs_health_check) {
    static std::mutex health_check_mutex;
    const std::lock_guard lock(health_check_mutex);
    check_health(run, supervised.get_snapshot(), supervised.has_surviving_step());
    session_.resume_scheduling();
  }
  if (is_new_finding) run_on_finding_hook(run, supervised.get_snapshot());
  if (!run.kept_pid) run_hook("after_each", hooks.after_each, run);
}

void ParallelJob::run_loop() {
  try {
    while (auto scheduled = session_.begin_run()) execute_scheduled_run(std::move(*scheduled));
  } catch (const std::system_error& error) {
    const bool is_disk_full = os::is_out_of_space(error.code());
    session_.request_stop(is_disk_full ? StopReason::disk_full : StopReason::error,
                          is_disk_full ? error.code().message() : os::describe_error(error));
  } catch (const std::exception& error) {
    session_.request_stop(StopReason::error, os::describe_error(error));
  }
  if (!job_context_.storage_worker.wait_until_idle())
    run_dependencies_.run_store->record_failure(os::make_stalled_file_system_error());
}

}  // namespace hangtrap::harness
