#pragma once

#include "analysis/statistics/failure_rate.hpp"
#include "evidence/campaign.hpp"

// Finds the factors that affect the failure rate. docs/answers.md describes the method.
namespace hangtrap::analysis {

struct OutcomeCount {
  Outcome outcome = Outcome::pass;
  uint64_t run_count = 0;
};
BOOST_DESCRIBE_STRUCT(OutcomeCount, (), (outcome, run_count))
HANGTRAP_STORED_NAME(&OutcomeCount::run_count, "runs")

/// The outcomes of one configuration's runs.
struct ConfigurationResult {
  FailureRate rate;
  /// The failures in `rate`, by outcome.
  std::vector<OutcomeCount> failures;
  uint64_t skip_count = 0;
  /// The scenario's message from its first passing run, and the first skipped run.
  SettingText conclusion;
  std::optional<Run> first_skip;

  void add_run(const Run& run);
  /// Counts only `outcome` as a failure, or every failure if it is empty.
  FailureRate get_rate(std::optional<Outcome> outcome) const;
};
BOOST_DESCRIBE_STRUCT(ConfigurationResult, (), (rate, failures, skip_count, conclusion, first_skip))
HANGTRAP_STORED_NAME(&ConfigurationResult::skip_count, "skips")

struct FactorEffect {
  uint32_t factor = 0;
  std::vector<uint32_t> levels;
  /// Empty if the effect is on all failures together.
  std::optional<Outcome> outcome;
  FailureRate with;
  FailureRate without;
  /// Bonferroni-corrected: already multiplied by the number of comparisons.
  double p_value = 1;
};
BOOST_DESCRIBE_STRUCT(FactorEffect, (), (factor, levels, outcome, with, without, p_value))
HANGTRAP_STORED_NAME(&FactorEffect::p_value, "chance")

/// Tests only the first `factors` factors.
std::vector<FactorEffect> find_effects(const std::vector<Configuration>& configurations,
                                       const std::vector<ConfigurationResult>& results,
                                       size_t factors = SIZE_MAX);

/// The runs that --jobs assigned to one set of GPUs.
struct GpuResult {
  SettingText gpus;
  FailureRate rate;
  HostText node;
};
BOOST_DESCRIBE_STRUCT(GpuResult, (), (gpus, rate, node))

/// Returns the GPU set with a significantly higher failure rate than the others, and the rate of the others.
std::optional<std::pair<GpuResult, FailureRate>> find_worst_gpus(const std::vector<GpuResult>& results);

/// Returns the number of levels of each factor.
std::vector<uint32_t> count_levels(const std::vector<Configuration>& configurations);

}  // namespace hangtrap::analysis
