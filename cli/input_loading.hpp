#pragma once

#include "analysis/rules.hpp"
#include "capture/process/capture_target.hpp"
#include "cli/commands.hpp"
#include "harness/attach/capture_options.hpp"
#include "reports/model/report_data.hpp"

// Converts the arguments that several subcommands share. Each function throws on invalid input.
namespace hangtrap::cli {

/// Returns the files in HANGTRAP_RULES, followed by those of --rules.
std::vector<std::string> list_rule_files(const std::vector<std::string>& option_files);
/// Loads the installed rules.toml, then `files` on top of it.
analysis::Rules load_rule_files(const std::vector<std::string>& files);
analysis::Rules load_rules(const std::vector<std::string>& option_files);

/// Loads the output directory or bundle at `path`.
reports::ReportData open_report_data(const std::string& path);
/// Loads and merges the campaigns at `paths`.
reports::ReportData open_report_data(const std::vector<std::string>& paths);

/// Returns the processes given as PID arguments, with their descendants.
capture::CaptureTarget resolve_target(const std::vector<pid_t>& pids);
harness::CaptureOptions make_node_capture_options(const CaptureOptions& options, Duration window = {});

/// Returns the finding selected by --signature, or else the most frequent one.
const reports::FindingDetails& select_finding(const reports::ReportData& report_data,
                                              const FindingSelector& selector);

/// Returns --sysroot as an absolute path, or an empty string if it is not set.
std::string resolve_sysroot(const std::string& path);

analysis::Regex compile_progress_pattern(const std::string& pattern);

}  // namespace hangtrap::cli
