#pragma once

#include "reports/model/report_data.hpp"

namespace hangtrap::reports {

/// Renders one test case per configuration, so that test names are stable across builds.
std::string render_junit_report(const ReportData& report_data);

}  // namespace hangtrap::reports
