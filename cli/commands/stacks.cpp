#include <fmt/format.h>

#include "capture/process/stack_sampler.hpp"
#include "cli/input_loading.hpp"
#include "cli/result_output.hpp"
#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "harness/cores/core_snapshot.hpp"
#include "reports/json/json_output.hpp"
#include "reports/text/summary_text.hpp"

namespace hangtrap::cli {

ExitStatus execute_stacks_command(const StacksCommandOptions& options) {
  if (options.pids.empty() == options.cores.paths.empty())
    throw std::runtime_error("stacks requires either PID or --core, but not both");
  if (options.cores.paths.empty() && !(options.sysroot.empty() && options.cores.debug_directories.empty()))
    throw std::runtime_error("--sysroot and --debug-dir require --core");
  // Intentionally leaked: the process exits next, and destroying the debug information is slow.
  static auto& symbolizer = *new symbolizer::Symbolizer({.with_lines = !options.names_only,
                                                         .use_debuginfod = options.use_debuginfod,
                                                         .all_build_ids = options.print_json});
  if (!options.pids.empty())
    log_decision("input", "selected processes {} without their descendants", fmt::join(options.pids, ", "));
  capture::StackSampler sampler(capture::make_attach_target(options.pids, capture::TargetScope::listed_only),
                                symbolizer);
  const Snapshot snapshot =
      options.cores.paths.empty()
          ? sampler.capture_stacks()
          : harness::read_core_stacks({options.cores.paths, resolve_sysroot(options.sysroot),
                                       options.cores.debug_directories, !options.names_only},
                                      symbolizer);
  log_diagnosis(snapshot);
  if (options.print_json) {
    print_result(reports::render_snapshot_json(snapshot));
    require_permission(snapshot, sampler.get_permission_error());
  } else {
    require_permission(snapshot, sampler.get_permission_error());
    reports::TextWriter writer = make_stdout_writer();
    reports::write_snapshot(
        writer, snapshot, reports::ThreadSelection::all,
        options.with_all_frames ? reports::FrameSelection::all : reports::FrameSelection::fold_interpreter);
    print_result(writer.get_text());
  }
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
