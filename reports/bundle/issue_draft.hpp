#pragma once

#include "evidence/named_file.hpp"
#include "reports/model/vendor_detection.hpp"

namespace hangtrap::reports {

/// Renders a draft in the vendor's issue template, or a generic one if `vendor` is unset. `added_paths` are
/// the files that the user attached, and `verification` is the result of verifying the reproducer.
NamedFile render_issue_draft(const ReportData& report_data, std::optional<Vendor> vendor, bool has_reproducer,
                             const std::string& verification, const std::vector<std::string>& added_paths);

}  // namespace hangtrap::reports
