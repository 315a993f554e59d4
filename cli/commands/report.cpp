#include <filesystem>

#include "cli/input_loading.hpp"
#include "cli/result_output.hpp"
#include "cli/terminal.hpp"
#include "os/files/file_io.hpp"
#include "reports/bundle/bundle_evidence.hpp"
#include "symbolizer/offline_symbolizer.hpp"

namespace hangtrap::cli {
namespace {

namespace fs = std::filesystem;

/// A bundle's own report.html is covered by its checksums, so the new report goes to a different directory.
std::string prepare_report_directory(const ReportCommandOptions& options) {
  if (options.output_directory.empty() && options.additional_directories.empty() &&
      !reports::is_bundle(options.input_path))
    return OutputDirectory::open(options.input_path).get_path();
  const std::string name = options.additional_directories.empty()
                               ? fs::weakly_canonical(fs::absolute(options.input_path)).stem()
                               : "merged";
  std::string directory = options.output_directory.empty() ? name + "-report" : options.output_directory;
  const std::string report_path = OutputDirectory::get_report_path(directory);
  if (const auto file_header = os::read_file(report_path, os::KiB);
      file_header && file_header->find("<title>hangtrap: ") == std::string::npos)
    throw std::runtime_error(report_path + " exists and is not a hangtrap report; choose another --out");
  if (std::error_code error; fs::create_directories(directory, error))
    fs::permissions(directory, fs::perms::owner_all);
  return directory;
}

}  // namespace

ExitStatus execute_report_command(const ReportCommandOptions& options) {
  std::vector<std::string> paths = options.additional_directories;
  paths.insert(paths.begin(), options.input_path);
  reports::ReportData report_data = open_report_data(paths);
  if (!options.debug_directories.empty()) {
    const symbolizer::BuildIdIndex index(options.debug_directories);
    symbolizer::OfflineSymbolizer debug_files(index);
    size_t symbolized_count = 0;
    reports::for_each_snapshot(
        report_data, [&](Snapshot& snapshot) { symbolized_count += debug_files.symbolize_frames(snapshot); });
    log_message(
        symbolized_count != 0
            ? fmt::format("--debug-dir: {} symbolized", format_count(symbolized_count, "frame"))
            : "--debug-dir: no file matches the build id of a frame that lacks a symbol or line number");
  }
  write_report_and_summary(report_data, prepare_report_directory(options),
                           {.print_json = options.print_json,
                            .input_path = options.input_path,
                            .is_merged = !options.additional_directories.empty(),
                            .junit_file = options.junit_file});
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
