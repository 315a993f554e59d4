#include "analysis/statistics/failure_rate.hpp"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>
#include <boost/math/distributions/normal.hpp>
#include <boost/range/irange.hpp>
#include <numeric>

namespace hangtrap::analysis {
namespace {

/// Above this variance the normal approximation is as accurate as the exact sum, whose cost grows with the
/// variance.
constexpr double max_exact_test_variance = 400;

double to_double(uint64_t number) {
  return static_cast<double>(number);
}

double log_factorial(uint64_t number) {
  return boost::math::lgamma(to_double(number) + 1);
}

double log_choose(uint64_t from, uint64_t count) {
  return log_factorial(from) - log_factorial(count) - log_factorial(from - count);
}

/// The probabilities of the counts from `min_count` upwards.
struct CountDistribution {
  uint64_t min_count = 0;
  std::vector<double> probabilities{1};

  void convolve(const CountDistribution& other) {
    std::vector<double> sum(probabilities.size() + other.probabilities.size() - 1);
    for (size_t own_index = 0; own_index < probabilities.size(); ++own_index) {
      for (size_t other_index = 0; other_index < other.probabilities.size(); ++other_index)
        sum[own_index + other_index] += probabilities[own_index] * other.probabilities[other_index];
    }
    min_count += other.min_count;
    probabilities = std::move(sum);
  }
};

/// The number of a pair's failures that fall in its first rate under the null hypothesis.
struct HypergeometricDraw {
  uint64_t failures, drawn, runs;

  double get_mean() const { return to_double(failures) * to_double(drawn) / to_double(runs); }
  double get_variance() const {
    return get_mean() * to_double(runs - failures) / to_double(runs) * to_double(runs - drawn) /
           to_double(runs - 1);
  }

  /// Omits the negligible tails.
  CountDistribution compute_distribution() const {
    const double half_width = 10 * std::sqrt(get_variance()) + 10;
    const uint64_t min_count = std::max(drawn - std::min(drawn, runs - failures),
                                        static_cast<uint64_t>(std::max(0.0, get_mean() - half_width)));
    const uint64_t max_count = std::min({failures, drawn, static_cast<uint64_t>(get_mean() + half_width)});
    CountDistribution hypergeometric{min_count, {}};
    for (uint64_t count = min_count; count <= max_count; ++count) {
      hypergeometric.probabilities.push_back(std::exp(log_choose(failures, count) +
                                                      log_choose(runs - failures, drawn - count) -
                                                      log_choose(runs, drawn)));
    }
    return hypergeometric;
  }
};

}  // namespace

std::pair<double, double> FailureRate::get_confidence_interval() const {
  using boost::math::binomial;
  constexpr double tail_probability = 0.025;
  return {binomial::find_lower_bound_on_p(to_double(run_count), to_double(failure_count), tail_probability),
          binomial::find_upper_bound_on_p(to_double(run_count), to_double(failure_count), tail_probability)};
}

double compute_excess_p_value(const std::vector<RatePair>& contrasts) {
  std::vector<HypergeometricDraw> draws;
  uint64_t observed = 0;
  double mean = 0;
  double variance = 0;
  for (const auto& [first, second] : contrasts) {
    if (first.run_count == 0 || second.run_count == 0) continue;
    const HypergeometricDraw& draw = draws.emplace_back(HypergeometricDraw{
        first.failure_count + second.failure_count, first.run_count, first.run_count + second.run_count});
    observed += first.failure_count;
    mean += draw.get_mean();
    variance += draw.get_variance();
  }
  if (variance > max_exact_test_variance)
    return cdf(complement(boost::math::normal(mean, std::sqrt(variance)), to_double(observed) - 0.5));
  CountDistribution total;
  for (const HypergeometricDraw& draw : draws) total.convolve(draw.compute_distribution());
  const size_t below =
      std::min<size_t>(observed - std::min(observed, total.min_count), total.probabilities.size());
  return std::min(1.0, std::accumulate(total.probabilities.begin() + static_cast<ptrdiff_t>(below),
                                       total.probabilities.end(), 0.0));
}

double compute_miss_probability(FailureRate observed, uint64_t runs) {
  return std::exp(log_choose(observed.run_count, observed.failure_count) -
                  log_choose(observed.run_count + runs, observed.failure_count));
}

uint64_t get_required_pass_count(FailureRate observed) {
  constexpr double max_miss_probability = 0.02;
  // A fault that depends on earlier runs needs several runs, however deterministic it is.
  constexpr uint64_t min_run_count = 6;
  return find_min_run_count(min_run_count, uint64_t{1} << 40, [&](uint64_t runs) {
    return compute_miss_probability(observed, runs) <= max_miss_probability;
  });
}

uint64_t find_min_run_count(uint64_t from, uint64_t to, const std::function<bool(uint64_t)>& is_sufficient) {
  const auto counts = boost::irange(from, to);
  return *std::partition_point(counts.begin(), counts.end(), std::not_fn(is_sufficient));
}

}  // namespace hangtrap::analysis
