#pragma once

#include "analysis/rules.hpp"
#include "reports/model/report_data.hpp"

namespace hangtrap::reports {

/// Renders a self-contained HTML page.
std::string render_html_report(const ReportData& report_data, const analysis::Rules& rules);

}  // namespace hangtrap::reports
