#include <csignal>
#include <filesystem>

#include "cli/input_loading.hpp"
#include "cli/result_output.hpp"
#include "cli/terminal.hpp"
#include "harness/attach/process_watcher.hpp"
#include "harness/watch/job_output.hpp"
#include "harness/watch/job_watcher.hpp"
#include "os/process/environment.hpp"
#include "reports/json/json_output.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::cli {
namespace {

constexpr Duration default_on_finding_timeout = 1min;

/// The front process reports the job's exit status.
ExitStatus watch_command(const WatchCommandOptions& options) {
  if (options.time_limit || options.print_json)
    throw std::runtime_error(
        "--for and --json apply only to watch PID; for JSON, use hangtrap report --json");
  const analysis::Rules rules = load_rules(options.capture.rule_files);
  const harness::Plan plan{.command = options.command,
                           .runs = 1,
                           .record = options.record_calls,
                           .stall = options.watchdog.stall_timeout,
                           .progress = options.watchdog.progress_pattern,
                           .hooks = {.on_finding = options.on_finding_script},
                           .sysroot = resolve_sysroot(options.capture.sysroot),
                           .rule_files = list_rule_files(options.capture.rule_files),
                           .ask_debuginfod = options.capture.use_debuginfod,
                           .hosts = options.capture.hosts,
                           .directory = std::filesystem::current_path(),
                           .environment = os::get_current_environment()};
  const harness::ConfigurationMatrix matrix(plan);
  harness::watch_job(
      {plan, matrix, rules, options.capture.output_directory,
       options.on_finding_timeout.value_or(default_on_finding_timeout),
       [](const std::string& message) { log_message(std::string(harness::watch_message_prefix) + message); },
       [](const Snapshot& snapshot) { return reports::format_summary(snapshot); },
       [](const Run& run, const Snapshot* snapshot) { return reports::format_summary(run, snapshot); }},
      *options.job_connection);
  return ExitStatus::success;
}

ExitStatus watch_processes(const WatchCommandOptions& options) {
  if (options.record_calls || !options.on_finding_script.empty() || options.on_finding_timeout)
    throw std::runtime_error("--record and --on-finding apply only to watch -- COMMAND");
  os::SignalQueue interrupt_signals{SIGINT, SIGTERM, SIGHUP};
  const analysis::Rules rules = load_rules(options.capture.rule_files);
  harness::ProcessWatcher::Options watcher_options{
      resolve_target(options.pids), options.watchdog.stall_timeout, options.time_limit,
      compile_progress_pattern(options.watchdog.progress_pattern),
      make_node_capture_options(options.capture)};
  harness::ProcessWatcher::validate_options(watcher_options);
  const std::string sysroot = resolve_sysroot(options.capture.sysroot);
  const OutputDirectory directory = OutputDirectory::create(options.capture.output_directory);
  capture::SystemMonitor system_monitor(sysroot, directory, rules);
  harness::ProcessWatcher watcher(std::move(watcher_options), rules, system_monitor, directory);
  std::optional<Snapshot> last_stall_snapshot;
  const auto on_stall_snapshot = [&](const Snapshot& snapshot) {
    store_snapshot_with_fallback(last_stall_snapshot.emplace(snapshot), directory);
    log_message("no progress: " + reports::format_summary(snapshot));
  };
  std::optional<watchdog::WatchdogResult> result =
      watcher.wait_for_hang(interrupt_signals, on_stall_snapshot,
                            [] { log_message("the process is stopped; the hang timeout is paused"); });
  const PresentationOptions presentation = make_presentation_options(options.print_json, options.capture);
  if (result) {
    log_message("hang detected, based on " + reports::to_string(result->verdict));
    store_and_report_snapshot(std::move(result->snapshot), directory, presentation);
  } else if (last_stall_snapshot) {
    log_message("no hang was detected; showing the last stall snapshot");
    store_and_report_snapshot(std::move(*last_stall_snapshot), directory, presentation);
  } else {
    directory.remove_campaign_files();
    print_result(options.print_json ? reports::render_snapshot_json({.samples = {{}}})
                                    : "No hang was detected.\n");
  }
  return ExitStatus::success;
}

}  // namespace

ExitStatus execute_watch_command(const WatchCommandOptions& options) {
  if (options.pids.empty() == options.command.empty())
    throw std::runtime_error("watch requires either process ids or -- and a command, but not both");
  return options.command.empty() ? watch_processes(options) : watch_command(options);
}

}  // namespace hangtrap::cli
