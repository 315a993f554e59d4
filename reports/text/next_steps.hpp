#pragma once

#include "reports/model/report_data.hpp"

namespace hangtrap::reports {

/// Returns suggested actions, most promising first. Empty if there is no failure.
std::vector<std::string> suggest_next_steps(const ReportData& report_data);

}  // namespace hangtrap::reports
