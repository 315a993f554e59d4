#pragma once

#include "reports/model/report_data.hpp"
#include "reports/text/text_writer.hpp"

// Reports whether a failure is fixed and how the environments differ. Snapshots have no failure rate, so only
// their differences are reported.
namespace hangtrap::reports {

void write_comparison(TextWriter& writer, const ReportData& before, const ReportData& after);
std::string render_comparison_json(const ReportData& before, const ReportData& after);

}  // namespace hangtrap::reports
