#include "harness/launchers/node_capture.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "analysis/diagnosis/node_merge.hpp"
#include "analysis/diagnosis/rank_diagnosis.hpp"
#include "capture/process/mpi/mpi_sampler.hpp"
#include "evidence/json.hpp"
#include "harness/attach/capture_and_diagnose.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"

namespace hangtrap::harness {

os::Command create_node_capture_command(const Launcher& launcher, const JobStep& step,
                                        const std::string& nodes_directory, size_t first_directory_number,
                                        const CaptureOptions& options) {
  std::vector<std::string> arguments{os::get_installation_directory() + "/hangtrap",
                                     "attach",
                                     "--job=" + step.format_id(),
                                     "--out=" + nodes_directory,
                                     fmt::format("--visit={}", first_directory_number),
                                     fmt::format("--window={}ms", options.sampling_window.count())};
  if (!options.sysroot.empty()) arguments.push_back("--sysroot=" + options.sysroot);
  if (options.use_debuginfod) arguments.emplace_back("--debuginfod");
  for (const std::string& file : options.rule_files)
    arguments.push_back("--rules=" + std::filesystem::absolute(file).string());
  os::Command command = launcher.create_helper_command(step, arguments);
  os::unset_variable(command.environment, "HANGTRAP_RULES");
  os::set_variable(command.environment, node_capture_variable, "1");
  return command;
}

void capture_local_node(const Launcher& launcher, const JobStep& step, const std::string& nodes_directory,
                        size_t first_directory_number, const CaptureOptions& options,
                        const analysis::Rules& rules) {
  const std::string path =
      fmt::format("{}/{}", nodes_directory, first_directory_number + launcher.get_helper_index());
  const OutputDirectory node_directory = OutputDirectory::create(path);
  capture::CaptureTarget target = capture::make_attach_target({}, capture::TargetScope::listed_only);
  target.list_processes = [processes = launcher.list_local_processes(step)] { return processes; };
  Snapshot snapshot = capture_and_diagnose(target, node_directory, options, rules);
  add_lone_rank_group(snapshot, rules);
  store_snapshot(node_directory.get_snapshot_path(), snapshot);
  // Read last, so that the age of the last call is current when the watchdog receives it.
  symbolizer::Symbolizer symbolizer;
  const watchdog::CallProgress mpi_calls = capture::MpiSampler(target, snapshot, symbolizer).get_progress();
  if (mpi_calls.completed_count != 0)
    os::replace_file(get_node_progress_path(path),
                     fmt::format("{} {}", mpi_calls.completed_count, mpi_calls.last_call_age.count()));
  os::replace_file(get_node_summary_path(path),
                   to_json_line(analysis::summarize_node(snapshot, launcher.get_local_node_name())));
}

void add_lone_rank_group(Snapshot& snapshot, const analysis::Rules& rules) {
  const auto has_rank_without_count = [](const Process& process) {
    return process.rank && !process.rank_count;
  };
  if (snapshot.diagnosis->ranks.empty() &&
      std::ranges::any_of(snapshot.get_processes(), has_rank_without_count))
    snapshot.diagnosis->ranks = analysis::diagnose_ranks(snapshot, rules).ranks;
}

std::string get_node_progress_path(const std::string& node_directory) {
  return node_directory + "/mpi-progress";
}

std::string get_node_summary_path(const std::string& node_directory) {
  return node_directory + "/node.json";
}

}  // namespace hangtrap::harness
