#include "cli/input_loading.hpp"
#include "cli/result_output.hpp"
#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "harness/attach/capture_and_diagnose.hpp"
#include "harness/cores/core_saving.hpp"
#include "harness/cores/core_snapshot.hpp"
#include "harness/launchers/remote_tasks.hpp"
#include "harness/launchers/ssh/host_list.hpp"
#include "harness/launchers/ssh/node_server.hpp"

namespace hangtrap::cli {
namespace {

/// Long enough to observe a program that is active once per second.
constexpr Duration default_sampling_window = 1200ms;

/// Runs as one of the Slurm tasks that --job starts.
ExitStatus capture_local_node(const AttachCommandOptions& options, const analysis::Rules& rules) {
  harness::capture_local_node(
      harness::get_launcher(), harness::JobStep::parse_id(options.job_step), options.capture.output_directory,
      *options.first_node_index,
      make_node_capture_options(options.capture, options.sampling_window.value_or(default_sampling_window)),
      rules);
  return ExitStatus::success;
}

std::unique_ptr<const harness::Launcher> create_job_launcher(const AttachCommandOptions& options) {
  return harness::create_job_launcher(options.job_step, options.capture.hosts);
}

Snapshot capture_batch_job(const harness::JobStep& job_step, const OutputDirectory& directory,
                           const AttachCommandOptions& options, const analysis::Rules& rules) {
  log_decision("input", "selected job {}, on all its nodes", options.job_step);
  harness::NodeCaptures node_captures = harness::capture_nodes(
      *create_job_launcher(options), {job_step}, directory, OutputDirectory::nodes_subdirectory,
      make_node_capture_options(options.capture, default_sampling_window), rules.limits);
  const std::string error_message = node_captures.first_error;
  Snapshot snapshot = harness::merge_node_captures(std::move(node_captures), directory, rules);
  harness::ssh::add_hosts_to_identity(snapshot.identity, job_step.nodes);
  if (!error_message.empty()) log_message("hangtrap: " + error_message);
  return snapshot;
}

Snapshot capture_local_processes(const capture::CaptureTarget& target, const OutputDirectory& directory,
                                 const AttachCommandOptions& options, const analysis::Rules& rules) {
  const harness::CaptureOptions capture_options =
      make_node_capture_options(options.capture, default_sampling_window);
  return harness::capture_and_diagnose(
      target, directory, capture_options, rules,
      [&](Snapshot& snapshot, const char* permission_error, capture::SystemMonitor& system_monitor) {
        require_permission(snapshot, permission_error);
        harness::RemoteTasks(target, directory, OutputDirectory::nodes_subdirectory, capture_options, rules)
            .add_remote_tasks(snapshot, capture_options.sampling_window, system_monitor);
      });
}

void validate_core_options(const AttachCommandOptions& options) {
  const bool reads_cores = !options.cores.paths.empty();
  if (reads_cores && !(options.pids.empty() && options.job_step.empty() && options.capture.hosts.empty()))
    throw std::runtime_error("--core cannot be combined with process ids, --job or --hosts");
  if (!reads_cores && !options.cores.debug_directories.empty())
    throw std::runtime_error("--debug-dir requires --core");
  if (options.core_saving.is_enabled && options.pids.empty())
    throw std::runtime_error("--save-core requires the ids of processes on this machine");
  if (options.core_saving.size_limit && !options.core_saving.is_enabled)
    throw std::runtime_error("--core-limit requires --save-core");
}

ExitStatus diagnose_core_files(const AttachCommandOptions& options) {
  symbolizer::Symbolizer symbolizer({.use_debuginfod = options.capture.use_debuginfod});
  const analysis::Rules rules = load_rules(options.capture.rule_files);
  Snapshot snapshot = harness::diagnose_cores(
      {options.cores.paths, resolve_sysroot(options.capture.sysroot), options.cores.debug_directories},
      symbolizer, rules);
  store_and_report_snapshot(std::move(snapshot), OutputDirectory::create(options.capture.output_directory),
                            make_presentation_options(options.print_json, options.capture));
  return ExitStatus::success;
}

}  // namespace

ExitStatus execute_attach_command(const AttachCommandOptions& options) {
  if (options.serves_node_request) {
    harness::ssh::serve_node_request(load_rule_files({}));
    return ExitStatus::success;
  }
  validate_core_options(options);
  if (!options.cores.paths.empty()) return diagnose_core_files(options);
  if (options.pids.empty() == options.job_step.empty())
    throw std::runtime_error("attach requires exactly one of process ids, --job and --core");
  const analysis::Rules rules = load_rules(options.capture.rule_files);
  if (options.first_node_index) return capture_local_node(options, rules);
  const std::optional<harness::JobStep> job_step =
      options.job_step.empty()
          ? std::nullopt
          : std::optional(create_job_launcher(options)->find_running_step(options.job_step));
  const capture::CaptureTarget target = resolve_target(options.pids);
  const OutputDirectory directory = OutputDirectory::create(options.capture.output_directory);
  Snapshot snapshot;
  try {
    snapshot = job_step ? capture_batch_job(*job_step, directory, options, rules)
                        : capture_local_processes(target, directory, options, rules);
  } catch (const std::exception&) {
    directory.remove_campaign_files();
    throw;
  }
  if (options.core_saving.is_enabled) {
    // Saving can take minutes, and the snapshot must survive a Ctrl-C.
    store_snapshot_with_fallback(snapshot, directory);
    harness::save_attached_cores(snapshot, target, directory, options.core_saving.size_limit);
  }
  store_and_report_snapshot(std::move(snapshot), directory,
                            make_presentation_options(options.print_json, options.capture));
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
