#include <boost/algorithm/string/predicate.hpp>
#include <filesystem>

#include "cli/campaign_support.hpp"
#include "cli/input_loading.hpp"
#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "harness/campaign/campaign_runner.hpp"
#include "harness/launchers/slurm/task_environment.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stall_guard.hpp"
#include "os/process/environment.hpp"

namespace hangtrap::cli {
namespace {

constexpr uint64_t default_run_count = 100;

/// Resolves "plans/NAME.toml" to the installed plan if no such file exists in the working directory.
std::string resolve_plan_file(const std::string& name) {
  const std::string installed_path = os::get_installation_directory() + '/' + name;
  const bool is_installed_plan = name.starts_with("plans/") && ::access(name.c_str(), F_OK) != 0 &&
                                 ::access(installed_path.c_str(), F_OK) == 0;
  log_decision("plan", "reading the plan file {}", is_installed_plan ? installed_path : name);
  return is_installed_plan ? installed_path : name;
}

void apply_chaos_options(const RunCommandOptions& options, harness::Plan& plan) {
  const std::string value = options.chaos_seed ? std::to_string(*options.chaos_seed)
                            : !options.chaos_delays_file.empty()
                                ? std::filesystem::absolute(options.chaos_delays_file).string()
                            : options.has_chaos ? "on"
                                                : "";
  if (value.empty()) return;
  const auto names_chaos = [](const std::string& entry) { return entry.starts_with("chaos="); };
  if (std::ranges::any_of(options.variations, names_chaos) ||
      std::ranges::any_of(options.settings, names_chaos))
    throw std::runtime_error("chaos is given twice: by --set or --vary, and by a --chaos option");
  if (harness::accepts_parameter(std::nullopt, plan.command, "chaos"))
    throw std::runtime_error(
        "--chaos cannot be used with a command that has a {chaos} placeholder; rename it");
  plan.set_assignment({"chaos", value});
}

/// Command-line options override the plan file.
harness::Plan build_plan(const RunCommandOptions& options, const analysis::Rules& rules) {
  const bool is_file = boost::iends_with(options.scenario, ".toml");
  const std::string sysroot = resolve_sysroot(options.capture.sysroot);
  harness::Plan plan = is_file ? harness::read_plan_file(resolve_plan_file(options.scenario), rules, sysroot)
                               : harness::Plan{.scenario = options.scenario};
  if (!options.command.empty()) plan.command = options.command;
  if (!options.command.empty() && is_file) plan.scenario.clear();
  for (const std::string& entry : options.settings) plan.set_assignment(harness::parse_setting(entry));
  for (size_t index = 0; index < options.variations.size(); ++index) {
    harness::Factor factor = harness::parse_factor(options.variations[index]);
    const auto names_factor = [&](const std::string& other) { return other.starts_with(factor.name + '='); };
    if (std::ranges::count_if(options.variations, names_factor) +
            std::ranges::count_if(options.settings, names_factor) >
        1)
      throw std::runtime_error(factor.name + " is given twice; list all of its values in one --vary");
    plan.set_factor(std::move(factor));
  }
  apply_chaos_options(options, plan);
  for (const std::string& entry : options.preset_names)
    plan.set_factor(harness::make_preset_factor(entry, rules, sysroot));
  plan.fail_on.insert(plan.fail_on.end(), options.failure_patterns.begin(), options.failure_patterns.end());
  // Either option replaces both limits; otherwise the plan's other limit could stop the campaign early.
  if (options.run_count || options.time_limit)
    std::tie(plan.runs, plan.time_limit) = std::pair(options.run_count, options.time_limit);
  if (options.job_count) plan.jobs = *options.job_count;
  if (options.watchdog.stall_timeout) plan.stall = options.watchdog.stall_timeout;
  if (options.run_timeout) plan.timeout = options.run_timeout;
  if (!options.watchdog.progress_pattern.empty()) plan.progress = options.watchdog.progress_pattern;
  if (!options.input_file.empty()) plan.input = options.input_file;
  plan.in_order = plan.in_order || options.in_order;
  plan.until_failure = plan.until_failure || options.until_failure;
  plan.record = plan.record || options.record_calls;
  plan.save_core = plan.save_core || options.core_saving.is_enabled;
  plan.core_size_limit = options.core_saving.size_limit;
  if (plan.core_size_limit && !plan.save_core) throw std::runtime_error("--core-limit requires --save-core");
  plan.keep = plan.keep || options.keep_hung_run;
  const bool has_other_stop_condition =
      (plan.until_failure || plan.keep) && (!plan.in_order || plan.factors.empty());
  if (!plan.runs && !plan.time_limit && !has_other_stop_condition) plan.runs = default_run_count;
  log_decision("plan", "selected {}; run limit {}, time limit {}, job count {}",
               plan.scenario.empty() ? "the user's command" : "scenario " + plan.scenario,
               plan.runs ? std::to_string(*plan.runs) : "none",
               plan.time_limit ? format_duration(*plan.time_limit) : "none", plan.jobs);
  plan.sysroot = sysroot;
  plan.rule_files = list_rule_files(options.capture.rule_files);
  plan.ask_debuginfod = options.capture.use_debuginfod;
  plan.hosts = options.capture.hosts;
  plan.directory = std::filesystem::current_path();
  plan.environment = os::get_current_environment();
  return plan;
}

ExitStatus start_campaign(const RunCommandOptions& options) {
  os::SignalQueue interrupt_signals = set_up_campaign_signals();
  const analysis::Rules rules = load_rules(options.capture.rule_files);
  const harness::Plan plan = build_plan(options, rules);
  // Validates the plan before the output directory is created.
  const harness::ConfigurationMatrix validated_matrix(plan);
  const OutputDirectory directory = OutputDirectory::create(options.capture.output_directory);
  ProgressDisplay display(ProgressDisplay::Detail::all, options.print_json ? STDERR_FILENO : STDOUT_FILENO);
  const SessionResult session_result =
      harness::run_campaign({plan, rules, directory, interrupt_signals, display});
  display.clear_status();
  PresentationOptions presentation = make_presentation_options(options.print_json, options.capture);
  presentation.junit_file = options.junit_file;
  return report_campaign_result(directory, presentation, session_result);
}

}  // namespace

ExitStatus execute_run_command(const RunCommandOptions& options) {
  // Blocks the signals before the guard's thread starts.
  set_up_campaign_signals();
  RunCommandOptions task_options = options;
  const bool is_requeued = [&] {
    const os::StallGuard guard(options.capture.output_directory);
    task_options.capture.output_directory =
        harness::slurm::prepare_task_directory(options.capture.output_directory);
    return harness::slurm::is_requeued_into(task_options.capture.output_directory);
  }();
  if (!is_requeued) return start_campaign(task_options);
  log_message("the job has been requeued; resuming " + task_options.capture.output_directory);
  return execute_resume_command({.print_json = task_options.print_json,
                                 .campaign_directory = task_options.capture.output_directory,
                                 .junit_file = task_options.junit_file});
}

}  // namespace hangtrap::cli
