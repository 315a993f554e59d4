#pragma once

#include "analysis/rules.hpp"
#include "evidence/named_file.hpp"
#include "reports/model/report_data.hpp"

// Renders a bundle's files from redacted evidence.
namespace hangtrap::reports {

/// "finding-1", or "stall-1".
std::string get_finding_directory_name(const ReportData& report_data, const FindingDetails& finding);

/// Renders the files that the first part must contain: the HTML report, the JSON files and machine.txt.
std::vector<NamedFile> render_overview_files(const ReportData& report_data, const analysis::Rules& rules);
/// Renders each snapshot's stacks, libraries and driver files, and the output of the vendor tools.
std::vector<NamedFile> render_detail_files(const ReportData& report_data);

/// Converts `label` to a file name that contains only letters, digits, underscores, dots and dashes.
std::string sanitize_file_name(std::string_view label);

}  // namespace hangtrap::reports
