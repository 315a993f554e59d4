#pragma once

#include "reports/model/report_data.hpp"

// Formats snapshots, runs and findings. The text can contain arbitrary program data: escape it before
// displaying it.
namespace hangtrap::reports {

/// Returns a one-sentence summary. `snapshot` must have a diagnosis.
std::string format_summary(const Snapshot& snapshot);
std::string format_summary(const Run& run, const Snapshot* snapshot);
std::string format_summary(const FindingDetails& finding);

/// Returns the run's own message about why it ended.
std::string get_run_message(const Run& run);

/// "3 hangs".
std::string format_finding_count(const FindingDetails& finding);
/// "3 hangs, in runs 3, 6, 9".
std::string format_headline(const FindingDetails& finding);
/// Returns the lines that follow the summary: the phase, the verdict reason, lock owners and matching known
/// hangs.
std::vector<std::string> format_details(const Snapshot& snapshot, bool includes_phase = true);
std::vector<std::string> format_details(const FindingDetails& finding);

/// "40 runs: 37 pass, 3 hang", then the rate.
std::vector<std::string> format_overview(const ReportData& report_data);
/// Returns notes on campaign events other than findings.
std::vector<std::string> format_remarks(const ReportData& report_data);
/// Pairs of label and value.
std::vector<std::pair<std::string, std::string>> list_system_properties(const ReportData& report_data);

/// Returns a suffix for a summary; empty if `events` is empty.
std::string format_kernel_events(const std::vector<SettingText>& events);
std::string to_string(const MissingEvidence& missing_item);
std::string to_string(const Phase& phase);
std::string to_string(const Verdict& verdict);
/// Returns the name of `function` without its parameter list.
std::string strip_function_parameters(const std::string& function);
/// "3-6, 9".
std::string format_id_ranges(std::vector<pid_t> ids);

/// Returns `std::nullopt` if the attribution is unknown.
std::optional<std::string> describe_attribution(Attribution attribution);
std::optional<std::string> describe_attribution(const FindingDetails& finding);

}  // namespace hangtrap::reports
