#pragma once

#include "reports/html/html_builder.hpp"
#include "reports/model/report_data.hpp"

// Each function returns empty HTML if there is no data to show.
namespace hangtrap::reports {

/// A row for each configuration, with its rate and interval on a common scale.
HtmlBuilder render_rates_html(const ReportData& report_data);
/// Renders the configurations as a table: one factor as columns, the other factors as rows.
HtmlBuilder render_matrix_html(const ReportData& report_data);
/// Renders which library contains code for which of this machine's GPU architectures.
HtmlBuilder render_architectures_html(const ReportData& report_data);
HtmlBuilder render_timeline_html(const analysis::Timeline& timeline);

}  // namespace hangtrap::reports
