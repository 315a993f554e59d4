#pragma once

#include <functional>

#include "analysis/statistics/failure_rate.hpp"
#include "evidence/scenario.hpp"
#include "harness/plan/plan.hpp"

// Searches for the smallest settings that still fail, independently of how trials are run.
namespace hangtrap::harness {

struct TrialResult {
  bool reproduced = false;
  /// Excludes skipped runs.
  uint64_t run_count = 0;
  /// The number of those runs that failed with a different signature.
  uint64_t other_failure_count = 0;
  /// True if the time limit expired, a signal arrived, or the GPU is unresponsive.
  bool is_last = false;
};

/// Runs `settings` until the failure occurs, at most `max_run_count` times.
using TrialFunction =
    std::function<TrialResult(const std::vector<Assignment>& settings, uint64_t max_run_count)>;

struct ShrinkStep {
  std::string name;
  std::string from;
  /// The smallest value that failed; empty for a variable that is not needed.
  std::string to;
  /// The largest value that did not fail, or "unset"; empty if there is none.
  std::string passing_value;
  uint64_t passing_run_count = 0;
  uint64_t other_failure_count = 0;
  /// The probability that all of those runs pass although the failure is still possible.
  double miss_probability = 0;
};

struct ShrinkSearchResult {
  std::vector<Assignment> settings;
  std::vector<ShrinkStep> steps;
  bool is_complete = true;
  /// True if even the original settings no longer fail, so the search has no result.
  bool no_longer_reproduces = false;
  /// The probability that no step missed the failure, assuming that smaller settings fail at the same rate.
  double confidence = 1;
};

ShrinkSearchResult shrink_settings(std::vector<Assignment> settings, const std::optional<Scenario>& scenario,
                                   analysis::FailureRate rate, const TrialFunction& run_trial);

}  // namespace hangtrap::harness
