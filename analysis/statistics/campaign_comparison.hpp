#pragma once

#include "analysis/statistics/factor_effects.hpp"

namespace hangtrap::analysis {

/// `clean`: neither campaign has a failure, so there was nothing to fix.
BOOST_DEFINE_ENUM_CLASS(ComparisonVerdict, fixed, better, worse, not_known, clean)

struct CampaignComparison {
  ComparisonVerdict change = ComparisonVerdict::not_known;
  /// The failure rates over the compared configurations.
  FailureRate before;
  FailureRate after;
  /// The probability of a difference at least this large if the true rates are equal.
  double p_value = 1;
  /// If the result is inconclusive: the number of additional passing runs that would make the difference
  /// significant, if any number would.
  std::optional<uint64_t> required_pass_count;
  /// Configurations that failed in the earlier campaign and were not run in the later one.
  std::vector<uint32_t> untested_configurations;
  /// Configurations that failed in the later campaign and were not run in the earlier one.
  std::vector<uint32_t> newly_failing;
  /// Only the later campaign has factors, so all of its runs are pooled.
  bool is_pooled = false;
  /// The result is inconclusive because some runs cannot be read.
  bool has_unreadable_runs = false;
  /// The result is inconclusive because the later program does not have the sites of its fixed delays.
  bool has_ineffective_delays = false;
};

struct ComparedCampaign {
  const std::vector<Configuration>& configurations;
  const std::vector<ConfigurationResult>& results;
  /// Some of the campaign's runs cannot be read, and may all have failed.
  bool has_unreadable_runs = false;
};

CampaignComparison compare_campaigns(ComparedCampaign before, ComparedCampaign after);

}  // namespace hangtrap::analysis
