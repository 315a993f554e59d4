#pragma once

#include <cstdint>
#include <functional>

#include "evidence/reflection.hpp"

namespace hangtrap::analysis {

struct FailureRate {
  uint64_t failure_count = 0;
  /// Only runs that passed or failed are counted.
  uint64_t run_count = 0;

  double get_value() const { return static_cast<double>(failure_count) / static_cast<double>(run_count); }
  /// Returns the exact 95% Clopper-Pearson interval.
  std::pair<double, double> get_confidence_interval() const;

  FailureRate& operator+=(const FailureRate& other) {
    return *this = {failure_count + other.failure_count, run_count + other.run_count};
  }
  FailureRate operator-(const FailureRate& part) const {
    return {failure_count - part.failure_count, run_count - part.run_count};
  }
};
BOOST_DESCRIBE_STRUCT(FailureRate, (), (failure_count, run_count))
HANGTRAP_STORED_NAME(&FailureRate::failure_count, "failures")
HANGTRAP_STORED_NAME(&FailureRate::run_count, "runs")

/// Two rates that were measured with all else equal.
struct RatePair {
  FailureRate first;
  FailureRate second;
};

/// Returns the probability of at least the observed number of failures in the `first` rates, if both rates of
/// each pair are equal: Fisher's exact test, summed over `contrasts`.
double compute_excess_p_value(const std::vector<RatePair>& contrasts);

/// Returns the probability that `runs` further runs all pass although they have the same failure rate as
/// `observed`.
double compute_miss_probability(FailureRate observed, uint64_t runs);

/// Returns the number of runs that must pass before a reduced test case counts as free of the fault.
uint64_t get_required_pass_count(FailureRate observed);

/// Returns the smallest run count in [`from`, `to`) for which the monotonic predicate `is_sufficient` holds,
/// or `to` if there is none.
uint64_t find_min_run_count(uint64_t from, uint64_t to, const std::function<bool(uint64_t)>& is_sufficient);

}  // namespace hangtrap::analysis
