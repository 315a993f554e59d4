#include <filesystem>

#include "cli/campaign_support.hpp"
#include "cli/input_loading.hpp"
#include "evidence/decision_log.hpp"
#include "evidence/watched_job.hpp"
#include "harness/campaign/campaign_runner.hpp"
#include "harness/launchers/slurm/task_environment.hpp"
#include "harness/plan/stored_plan.hpp"
#include "os/files/stall_guard.hpp"

namespace hangtrap::cli {

ExitStatus execute_resume_command(const ResumeCommandOptions& options) {
  os::SignalQueue interrupt_signals = set_up_campaign_signals();
  std::optional<os::StallGuard> guard(options.campaign_directory);
  const OutputDirectory directory =
      OutputDirectory::open(harness::slurm::prepare_task_directory(options.campaign_directory));
  if (directory.has_campaign() && is_watched_job(directory.load_campaign()))
    throw std::runtime_error(directory.get_path() +
                             " is from hangtrap watch, which runs its command only once");
  harness::Plan plan = harness::load_plan(directory);
  if (options.run_count || options.time_limit)
    std::tie(plan.runs, plan.time_limit) = std::pair(options.run_count, options.time_limit);
  log_decision("plan", "resuming {} with the limits of {}", directory.get_path(),
               options.run_count || options.time_limit ? "--runs and --for" : "the stored plan");
  const SessionResult session_result = [&] {
    const OutputDirectory absolute_directory =
        OutputDirectory::open(std::filesystem::absolute(directory.get_path()));
    const ScopedPlanDirectory working_directory(plan);
    guard.reset();
    ProgressDisplay display(ProgressDisplay::Detail::all, options.print_json ? STDERR_FILENO : STDOUT_FILENO);
    return harness::run_campaign({plan,
                                  load_rule_files(plan.rule_files),
                                  absolute_directory,
                                  interrupt_signals,
                                  display,
                                  {},
                                  options.time_limit.has_value()});
  }();
  return report_campaign_result(directory,
                                {.print_json = options.print_json,
                                 .input_path = options.campaign_directory,
                                 .junit_file = options.junit_file},
                                session_result);
}

}  // namespace hangtrap::cli
