#include "analysis/statistics/factor_effects.hpp"

#include <map>
#include <set>

namespace hangtrap::analysis {
namespace {

/// Together with the levels for GPUs and run-order patterns, this limits the false-positive rate per campaign
/// to 5%.
constexpr double significance_level = 0.035;
constexpr double gpu_significance_level = 0.004;

struct FactorTest {
  uint32_t factor;
  std::optional<Outcome> outcome;
  double comparisons;
  /// A stratum is a set of configurations that differ only in `factor`. Rates are compared only within a
  /// stratum.
  std::vector<FailureRate> strata;
  std::map<uint32_t, std::map<size_t, FailureRate>> by_level_and_stratum;

  void add_results(const std::vector<Configuration>& configurations,
                   const std::vector<ConfigurationResult>& results) {
    std::map<std::vector<uint32_t>, size_t> by_other_factors;
    for (size_t index = 0; index < configurations.size(); ++index) {
      std::vector<uint32_t> others = configurations[index].levels;
      const uint32_t level = std::exchange(others[factor], 0);
      const size_t stratum = by_other_factors.try_emplace(std::move(others), strata.size()).first->second;
      strata.resize(by_other_factors.size());
      strata[stratum] += results[index].get_rate(outcome);
      by_level_and_stratum[level][stratum] += results[index].get_rate(outcome);
    }
  }

  FactorEffect compute_effect(std::vector<uint32_t> levels, bool raises) const {
    std::map<size_t, FailureRate> rates_by_stratum;
    for (const uint32_t level : levels) {
      if (!by_level_and_stratum.contains(level)) continue;
      for (const auto& [stratum, rate] : by_level_and_stratum.at(level)) rates_by_stratum[stratum] += rate;
    }
    FactorEffect effect{factor, std::move(levels), outcome};
    std::vector<RatePair> contrasts;
    for (const auto& [stratum, with] : rates_by_stratum) {
      const FailureRate without = strata[stratum] - with;
      if (with.run_count == 0 || without.run_count == 0) continue;
      effect.with += with;
      effect.without += without;
      contrasts.push_back(raises ? RatePair{with, without} : RatePair{without, with});
    }
    effect.p_value = std::min(1.0, compute_excess_p_value(contrasts) * comparisons);
    return effect;
  }

  /// Returns the combined effect of the levels that each significantly raise (or, without `raises`, lower)
  /// the failure rate.
  std::optional<FactorEffect> find_outlier_levels(uint32_t level_count, bool raises) const {
    std::vector<uint32_t> levels;
    for (uint32_t level = 0; level < level_count; ++level) {
      if (compute_effect({level}, raises).p_value <= significance_level) levels.push_back(level);
    }
    if (levels.empty()) return std::nullopt;
    FactorEffect combined_effect = compute_effect(std::move(levels), raises);
    return combined_effect.p_value <= significance_level ? std::optional(std::move(combined_effect))
                                                         : std::nullopt;
  }
};

}  // namespace

void ConfigurationResult::add_run(const Run& run) {
  if (run.outcome == Outcome::skip && skip_count++ == 0) first_skip = run;
  if (run.outcome == Outcome::pass && conclusion.empty()) conclusion = run.scenario_message;
  if (run.outcome == Outcome::pass) ++rate.run_count;
  if (!is_failure(run)) return;
  rate += {1, 1};
  const auto existing = std::ranges::find(failures, run.outcome, &OutcomeCount::outcome);
  ++(existing != failures.end() ? *existing : failures.emplace_back(OutcomeCount{run.outcome})).run_count;
}

FailureRate ConfigurationResult::get_rate(std::optional<Outcome> outcome) const {
  if (!outcome) return rate;
  const auto existing = std::ranges::find(failures, *outcome, &OutcomeCount::outcome);
  return {existing != failures.end() ? existing->run_count : 0, rate.run_count};
}

std::optional<std::pair<GpuResult, FailureRate>> find_worst_gpus(const std::vector<GpuResult>& results) {
  if (results.size() < 2) return std::nullopt;
  const auto worst = std::ranges::max_element(results, {}, [](const GpuResult& gpu_result) {
    return gpu_result.rate.get_confidence_interval().first;
  });
  FailureRate others;
  for (const GpuResult& gpu_result : results)
    others += &gpu_result != &*worst ? gpu_result.rate : FailureRate();
  const double p_value =
      compute_excess_p_value({{worst->rate, others}}) * static_cast<double>(results.size());
  return p_value <= gpu_significance_level ? std::optional(std::pair(*worst, others)) : std::nullopt;
}

std::vector<uint32_t> count_levels(const std::vector<Configuration>& configurations) {
  std::vector<uint32_t> counts(configurations.front().levels.size());
  for (const Configuration& configuration : configurations) {
    for (size_t factor = 0; factor < counts.size(); ++factor)
      counts[factor] = std::max(counts[factor], configuration.levels[factor] + 1);
  }
  return counts;
}

std::vector<FactorEffect> find_effects(const std::vector<Configuration>& configurations,
                                       const std::vector<ConfigurationResult>& results, size_t factors) {
  std::set<std::optional<Outcome>> outcomes;
  for (const ConfigurationResult& result : results) {
    for (const OutcomeCount& count : result.failures) outcomes.insert(count.outcome);
  }
  if (outcomes.size() > 1) outcomes.insert(std::nullopt);
  std::vector<uint32_t> counts = count_levels(configurations);
  counts.resize(std::min(counts.size(), factors));
  size_t comparisons = 0;
  // With two levels, one raising the rate is the same test as the other lowering it.
  for (const uint32_t count : counts) comparisons += outcomes.size() * (count == 2 ? 2 : 2 * count);

  std::vector<FactorEffect> effects;
  for (uint32_t factor = 0; factor < counts.size(); ++factor) {
    const size_t previous_effect_count = effects.size();
    // All failures together are tested last, and only if no single outcome has an effect.
    for (auto outcome = outcomes.rbegin();
         outcome != outcomes.rend() && (*outcome || effects.size() == previous_effect_count); ++outcome) {
      FactorTest factor_test{factor, *outcome, static_cast<double>(comparisons)};
      factor_test.add_results(configurations, results);
      const auto raising = factor_test.find_outlier_levels(counts[factor], true);
      const auto lowering =
          counts[factor] > 2 ? factor_test.find_outlier_levels(counts[factor], false) : std::nullopt;
      const bool explains_all_failures = raising && raising->without.failure_count == 0;
      if (lowering && !explains_all_failures && (!raising || lowering->p_value < raising->p_value)) {
        effects.push_back(*lowering);
      } else if (raising) {
        effects.push_back(*raising);
      }
    }
  }
  std::ranges::stable_sort(effects, {}, &FactorEffect::p_value);
  return effects;
}

}  // namespace hangtrap::analysis
