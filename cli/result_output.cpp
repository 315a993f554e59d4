#include "cli/result_output.hpp"

#include <fmt/format.h>

#include "cli/input_loading.hpp"
#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "evidence/json.hpp"
#include "evidence/partial_dumps.hpp"
#include "harness/storage/temporary_evidence_store.hpp"
#include "os/files/bounded_write.hpp"
#include "os/files/file_io.hpp"
#include "os/files/stalled_file_system.hpp"
#include "reports/html/html_report.hpp"
#include "reports/json/json_output.hpp"
#include "reports/text/junit_report.hpp"
#include "reports/text/summary_text.hpp"

namespace hangtrap::cli {
namespace {

/// The output path can be a FIFO without a reader.
constexpr Duration output_write_timeout = 10s;

/// Throws if `write` does, or if it does not return in time.
void write_or_throw(const std::string& path, std::function<void()> write) {
  if (os::write_with_timeout(output_write_timeout, std::move(write))) return;
  throw std::system_error(os::make_stalled_file_system_error(), "cannot write " + path);
}

void replace_with_timeout(const std::string& path, std::string content) {
  write_or_throw(path, [path, content = std::move(content)] { os::replace_file(path, content); });
}

/// Writes without renaming, since `path` can be a symbolic link or /dev/stdout.
void write_file_in_place(const std::string& path, std::string content) {
  write_or_throw(path, [path, content = std::move(content)] {
    const os::FileDescriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!file) throw std::system_error(os::get_last_error(), "cannot write " + path);
    os::write_all(file.get(), content, path);
  });
}

}  // namespace

PresentationOptions make_presentation_options(bool print_json, const CaptureOptions& capture) {
  return {.print_json = print_json, .input_path = capture.output_directory, .rule_files = capture.rule_files};
}

void write_report_and_summary(const reports::ReportData& report_data, const std::string& output_directory,
                              const PresentationOptions& options) {
  reports::NamedPaths paths{{"folder", output_directory}};
  const std::string report_path = OutputDirectory::get_report_path(output_directory);
  try {
    replace_with_timeout(report_path,
                         reports::render_html_report(report_data, load_rules(options.rule_files)));
    paths.emplace_back("report", report_path);
  } catch (const std::system_error& error) {
    log_message(std::string("hangtrap: ") + error.what());
  }
  reports::TextWriter writer = make_stdout_writer();
  if (!options.print_json) reports::write_summary(writer, report_data);
  writer.start_paragraph();
  if (paths.size() > 1) writer.write_line("Report: " + report_path);
  if (const std::string quoted_directory =
          quote_path_argument(options.input_path.empty() ? output_directory : options.input_path);
      !report_data.is_redacted && !options.is_merged) {
    if (report_data.snapshot || !report_data.findings.empty())
      writer.write_line((report_data.get_primary_attribution() == Attribution::application ? "To share it"
                                                                                           : "For a vendor") +
                        (": hangtrap bundle " + quoted_directory));
    if (report_data.session_result && report_data.session_result->stop_reason != StopReason::done)
      writer.write_line("To continue: hangtrap resume " + quoted_directory);
  }
  print_result(options.print_json ? reports::render_report_json(report_data, paths) : writer.get_text());
  if (!options.junit_file.empty())
    write_file_in_place(options.junit_file, reports::render_junit_report(report_data));
}

std::string store_snapshot_with_fallback(const Snapshot& snapshot, const OutputDirectory& output_directory) {
  const std::string text = to_json_line(snapshot);
  try {
    replace_with_timeout(output_directory.get_snapshot_path(), text);
    return output_directory.get_path();
  } catch (const std::system_error& error) {
    std::string directory = harness::store_in_temporary_directory({{"snapshot.json", text}});
    log_message(fmt::format("hangtrap: {}{}", error.what(),
                            directory.empty() ? "" : "; the snapshot is in " + directory));
    return directory;
  }
}

void store_and_report_snapshot(Snapshot snapshot, const OutputDirectory& output_directory,
                               const PresentationOptions& options) {
  log_diagnosis(snapshot);
  const std::string directory = store_snapshot_with_fallback(snapshot, output_directory);
  PresentationOptions updated_options = options;
  if (directory != output_directory.get_path()) updated_options.input_path = directory;
  if (directory == output_directory.get_path())
    mark_partial_dumps(snapshot.state.dumps, directory, snapshot.missing_evidence);
  write_report_and_summary(reports::make_snapshot_report_data(std::move(snapshot)),
                           directory.empty() ? output_directory.get_path() : directory, updated_options);
  if (directory != output_directory.get_path())
    throw std::runtime_error("the snapshot could not be stored in " + output_directory.get_path());
}

void log_diagnosis(const Snapshot& snapshot) {
  if (!is_decision_log_enabled()) return;
  for (const Process& process : snapshot.get_processes()) {
    const auto stack_count =
        std::ranges::count_if(process.threads, [](const Thread& thread) { return !thread.stack.empty(); });
    log_decision("diagnosis", "process {}: {} of {} threads have a stack", process.pid, stack_count,
                 process.threads.size());
  }
  if (!snapshot.diagnosis) return log_decision("diagnosis", "none: only stacks were captured");
  const Diagnosis& diagnosis = *snapshot.diagnosis;
  std::vector<std::string> tag_names;
  for (const HangTag tag : diagnosis.tags) tag_names.push_back(get_enum_name(tag));
  log_decision("diagnosis", "kind {}, tags [{}], attribution {}, signature {}", get_enum_name(diagnosis.kind),
               fmt::join(tag_names, ", "), get_enum_name(diagnosis.attribution), diagnosis.signature);
  for (const ThreadLocation& location : diagnosis.root_cause_threads)
    log_decision("diagnosis", "root-cause thread {} of process {}, function '{}'", location.tid, location.pid,
                 location.function);
  for (const KnownHang& match : diagnosis.known_hangs)
    log_decision("diagnosis", "matches the known hang {}", match.name);
}

void require_permission(const Snapshot& snapshot, const char* permission_error) {
  const auto has_stack = [](const Process& process) {
    return std::ranges::any_of(process.threads, [](const Thread& thread) { return !thread.stack.empty(); });
  };
  if (permission_error != nullptr && std::ranges::none_of(snapshot.get_processes(), has_stack)) {
    throw std::runtime_error(
        fmt::format("cannot read process {}: {}", snapshot.get_processes().front().pid, permission_error));
  }
}

}  // namespace hangtrap::cli
