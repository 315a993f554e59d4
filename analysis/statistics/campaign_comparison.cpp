#include "analysis/statistics/campaign_comparison.hpp"

#include <map>
#include <numeric>
#include <set>

#include "evidence/chaos_schedule.hpp"

namespace hangtrap::analysis {
namespace {

constexpr double comparison_significance_level = 0.05;
constexpr uint64_t max_suggested_run_count = 100'000'000;

/// Configurations are paired by the factors of either campaign. Settings that are fixed in both are the
/// change under test.
std::set<std::string> collect_factor_names(ComparedCampaign before, ComparedCampaign after) {
  std::set<std::string> names;
  for (const Configuration& first : {before.configurations.front(), after.configurations.front()}) {
    for (size_t factor = 0; factor < first.levels.size(); ++factor) names.insert(first.values[factor].name);
  }
  return names;
}

std::map<std::string, std::string> make_pairing_key(const Configuration& configuration,
                                                    const std::set<std::string>& factors) {
  std::map<std::string, std::string> key;
  for (const ConfigurationValue& configuration_value : configuration.values) {
    if (factors.contains(configuration_value.name) && configuration_value.value != "unset")
      key[configuration_value.name] = configuration_value.value;
  }
  // Provoked runs are paired only with runs that were provoked in the same way.
  if (const auto chaos = key.find("chaos"); chaos != key.end() && chaos->second == "off") key.erase(chaos);
  if (is_provoked(configuration)) key["chaos"] = get_chaos_value(configuration);
  return key;
}

/// Assumes that the additional runs are distributed evenly over `contrasts`.
std::optional<uint64_t> find_required_pass_count(const std::vector<RatePair>& contrasts) {
  const auto is_sufficient = [&](uint64_t extra_run_count) {
    std::vector<RatePair> extended = contrasts;
    for (RatePair& contrast : extended) contrast.second.run_count += extra_run_count;
    return compute_excess_p_value(extended) <= comparison_significance_level;
  };
  if (!is_sufficient(max_suggested_run_count)) return std::nullopt;
  return find_min_run_count(1, max_suggested_run_count, is_sufficient) * contrasts.size();
}

CampaignComparison compare_readable_runs(ComparedCampaign before, ComparedCampaign after) {
  const std::set<std::string> factors = collect_factor_names(before, after);
  std::map<std::map<std::string, std::string>, RatePair> paired;
  RatePair pooled;
  for (size_t index = 0; index < after.results.size(); ++index) {
    paired[make_pairing_key(after.configurations[index], factors)].second += after.results[index].rate;
    pooled.second += after.results[index].rate;
  }
  CampaignComparison comparison;
  for (uint32_t index = 0; index < before.results.size(); ++index) {
    RatePair& contrast = paired[make_pairing_key(before.configurations[index], factors)];
    contrast.first += before.results[index].rate;
    pooled.first += before.results[index].rate;
    if (contrast.second.run_count == 0 && before.results[index].rate.failure_count != 0)
      comparison.untested_configurations.push_back(index);
  }
  std::vector<RatePair> contrasts;
  for (const auto& [key, contrast] : paired) {
    if (contrast.first.run_count != 0 && contrast.second.run_count != 0) contrasts.push_back(contrast);
  }
  const bool has_same_chaos =
      std::ranges::all_of(after.configurations, [&](const Configuration& configuration) {
        return get_chaos_value(configuration) == get_chaos_value(before.configurations.front());
      });
  if (contrasts.empty() && has_same_chaos && before.configurations.front().levels.empty() &&
      pooled.second.run_count != 0) {
    contrasts = {pooled};
    comparison = {.is_pooled = true};
  }
  for (uint32_t index = 0; index < after.results.size() && !comparison.is_pooled; ++index) {
    if (after.results[index].rate.failure_count != 0 &&
        paired[make_pairing_key(after.configurations[index], factors)].first.run_count == 0)
      comparison.newly_failing.push_back(index);
  }
  std::vector<RatePair> reversed;
  for (const auto& [first, second] : contrasts) {
    comparison.before += first;
    comparison.after += second;
    reversed.push_back({second, first});
  }

  const double p_value_better = compute_excess_p_value(contrasts);
  const double p_value_worse = compute_excess_p_value(reversed);
  comparison.p_value = std::min(p_value_better, p_value_worse);
  const bool is_fully_paired = comparison.untested_configurations.empty() && comparison.newly_failing.empty();
  if (p_value_better <= comparison_significance_level && !comparison.newly_failing.empty()) return comparison;
  if (p_value_better <= comparison_significance_level) {
    comparison.change = comparison.after.failure_count == 0 && is_fully_paired ? ComparisonVerdict::fixed
                                                                               : ComparisonVerdict::better;
  } else if (p_value_worse <= comparison_significance_level) {
    comparison.change = ComparisonVerdict::worse;
  } else if (comparison.before.failure_count != 0 && is_fully_paired) {
    comparison.required_pass_count = find_required_pass_count(contrasts);
  } else if (comparison.after.failure_count == 0 && is_fully_paired && comparison.before.run_count != 0 &&
             comparison.after.run_count != 0) {
    comparison.change = ComparisonVerdict::clean;
  }
  return comparison;
}

}  // namespace

CampaignComparison compare_campaigns(ComparedCampaign before, ComparedCampaign after) {
  CampaignComparison comparison = compare_readable_runs(before, after);
  // Unreadable failures would lower the apparent failure rate of their campaign.
  comparison.has_unreadable_runs =
      comparison.change == ComparisonVerdict::fixed || comparison.change == ComparisonVerdict::better
          ? after.has_unreadable_runs
      : comparison.change == ComparisonVerdict::worse
          ? before.has_unreadable_runs
          : before.has_unreadable_runs || after.has_unreadable_runs;
  if (comparison.has_unreadable_runs) {
    comparison.change = ComparisonVerdict::not_known;
    comparison.required_pass_count.reset();
  }
  return comparison;
}

}  // namespace hangtrap::analysis
