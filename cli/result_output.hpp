#pragma once

#include "cli/commands.hpp"
#include "reports/model/report_data.hpp"

namespace hangtrap::cli {

struct PresentationOptions {
  bool print_json = false;
  /// The path that the suggested follow-up commands take. Empty selects the directory of the report.
  std::string input_path;
  /// A report merged from several directories suggests no follow-up commands.
  bool is_merged = false;
  /// The values of --rules.
  std::vector<std::string> rule_files;
  std::string junit_file;
};

PresentationOptions make_presentation_options(bool print_json, const CaptureOptions& capture);

/// Writes report.html to `output_directory` and prints the summary. Failure to write the report is only a
/// warning.
void write_report_and_summary(const reports::ReportData& report_data, const std::string& output_directory,
                              const PresentationOptions& options);

/// Stores `snapshot` in `output_directory`, or else in a temporary directory. Returns the
/// directory used, or "" if both fail.
std::string store_snapshot_with_fallback(const Snapshot& snapshot, const OutputDirectory& output_directory);

/// Stores a diagnosed snapshot in `output_directory`, then writes its report and prints its
/// summary.
void store_and_report_snapshot(Snapshot snapshot, const OutputDirectory& output_directory,
                               const PresentationOptions& options);

/// Writes the diagnosis of `snapshot`, or that it has none, and its thread counts to the decision log.
void log_diagnosis(const Snapshot& snapshot);

/// Throws if `permission_error` is not null and no thread in `snapshot` has a stack.
void require_permission(const Snapshot& snapshot, const char* permission_error);

}  // namespace hangtrap::cli
