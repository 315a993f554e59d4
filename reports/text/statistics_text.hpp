#pragma once

#include "analysis/diagnosis/environment_differences.hpp"
#include "reports/model/report_data.hpp"

// Formats a campaign's rates, configurations and effects. The text is untrusted: escape it before displaying
// it.
namespace hangtrap::reports {

std::string format_percent(double fraction);
/// "14 of 200".
std::string to_string(analysis::FailureRate rate);
/// "7% (95% interval 3.9% to 11%)".
std::string format_rate_with_interval(analysis::FailureRate rate);

/// "devices=2", or "HSA_ENABLE_SDMA unset".
std::string to_string(const ConfigurationValue& configuration_value);
/// Formats the configuration's factor values. Empty if the campaign has no factors.
std::string format_configuration_label(const Campaign& campaign, size_t configuration);
const ConfigurationValue& get_level_choice(const Campaign& campaign, analysis::FactorLevelIndex level);
/// Formats the configuration's command, quoted for a shell, with the variables that the plan sets.
std::string format_command_line(const Campaign& campaign, size_t configuration);

/// "hangs only with devices=2: 14 of 200 against 0 of 200".
std::string to_string(const analysis::FactorEffect& effect, const Campaign& campaign);
/// "node n17", or "gfx1031".
std::string to_string(const analysis::HardwareGroup& hardware_group);
/// "hangs only on node n17: 14 of 200 against 0 of 600".
std::string to_string(const analysis::FactorEffect& effect,
                      const std::vector<analysis::HardwareGroup>& hardware_groups);
std::string to_string(const analysis::OrderPattern& pattern, const Campaign& campaign);
/// Returns one line for each effect and order pattern, or a line stating that none is significant.
std::vector<std::string> describe_effects(const ReportData& report_data);
/// Describes a configuration's result: its most frequent finding, or why it passed or was skipped.
std::string describe_configuration_result(const ReportData& report_data, size_t configuration);
/// Returns why the campaign stopped early, or `std::nullopt` if it did not.
std::optional<std::string> describe_early_stop(const ReportData& report_data);

/// A configuration without failures, and how a finding's configuration differs from it.
struct PassingBaseline {
  size_t configuration;
  std::vector<analysis::Difference> differences;
};
std::optional<PassingBaseline> find_passing_baseline(const ReportData& report_data,
                                                     const FindingDetails& finding);
/// Lists the configurations and nodes on which `finding` occurred, and the runs that preceded it.
std::vector<std::string> describe_occurrences(const ReportData& report_data, const FindingDetails& finding);
/// Returns `describe_occurrences`, followed by the first --fail-on matches and the first differences from the
/// passing baseline.
std::vector<std::string> describe_finding_context(const ReportData& report_data,
                                                  const FindingDetails& finding);

std::string to_string(const analysis::Difference& difference);

}  // namespace hangtrap::reports
