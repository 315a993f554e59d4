#pragma once

#include "reports/model/report_data.hpp"

namespace hangtrap::reports {

/// Counts the delays of `run`, and moves its lock-order inversions to `report_data`.
void add_chaos_run(ReportData& report_data, Run& run);

/// Returns true if some of `configurations` run under chaos and others do not.
bool has_mixed_chaos(const std::vector<Configuration>& configurations);

/// Like analysis::find_effects, but no rate combines provoked and natural runs. If there are both, the
/// effects of other factors are those in the natural runs, or in the provoked runs if no natural run has
/// failed.
std::vector<analysis::FactorEffect> find_unmixed_effects(const std::vector<Configuration>& configurations,
                                                         std::vector<analysis::ConfigurationResult> results);

}  // namespace hangtrap::reports
