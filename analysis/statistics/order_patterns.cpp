#include "analysis/statistics/order_patterns.hpp"

namespace hangtrap::analysis {
namespace {

/// Few campaign sizes allow a p-value near the first threshold, so its actual false-positive rate is far
/// below the nominal one.
constexpr double period_significance_level = 0.0125;
constexpr double order_significance_level = 0.004;

/// Returns the probability of one particular ordering of the failures and passes in `rate`.
double compute_order_probability(FailureRate rate) {
  return compute_miss_probability({rate.failure_count, rate.failure_count},
                                  rate.run_count - rate.failure_count);
}

}  // namespace

OrderPatternDetector::OrderPatternDetector(const std::vector<Configuration>& configurations)
    : rates_after_any_(configurations.size()), streak_contrasts_(configurations.size()) {
  std::vector<size_t> first_of_factor;
  for (const uint32_t count : count_levels(configurations)) {
    first_of_factor.push_back(levels_.size());
    for (uint32_t level = 0; level < count; ++level)
      levels_.push_back({static_cast<uint32_t>(first_of_factor.size() - 1), level});
  }
  for (const Configuration& configuration : configurations) {
    auto& indexes = level_indexes_.emplace_back(first_of_factor);
    for (size_t factor = 0; factor < indexes.size(); ++factor)
      indexes[factor] += configuration.levels[factor];
  }
  level_trackers_.resize(levels_.size());
  rates_after_level_.resize(levels_.size());
}

void OrderPatternDetector::PeriodTracker::add_result(bool failed) {
  rate += {failed ? 1U : 0U, 1};
  ++runs_since_failure;
  if (!failed) return;
  is_regular = is_regular && (period == 0 || period == runs_since_failure);
  period = std::exchange(runs_since_failure, 0);
}

void OrderPatternDetector::add_run(uint64_t number, uint32_t configuration, bool failed) {
  const FailureRate run_rate{failed ? 1U : 0U, 1};
  overall_tracker_.add_result(failed);
  for (const size_t level : level_indexes_[configuration]) level_trackers_[level].add_result(failed);
  if (const auto before = std::exchange(previous_configuration_, configuration)) {
    rates_after_any_[configuration] += run_rate;
    for (const size_t level : level_indexes_[*before]) rates_after_level_[level][configuration] += run_rate;
  }
  if (failed && streak_length_++ == 0) streak_start_ = number;
  if (!failed && std::exchange(streak_length_, 0) != 0) {
    for (RatePair& contrast : streak_contrasts_) contrast.second += std::exchange(contrast.first, {});
  }
  RatePair& current_contrast = streak_contrasts_[configuration];
  (failed ? current_contrast.first : current_contrast.second) += run_rate;
}

std::optional<OrderPattern> OrderPatternDetector::find_periodic_pattern() const {
  std::vector<std::pair<const PeriodTracker*, std::optional<FactorLevelIndex>>> candidates{
      {&overall_tracker_, std::nullopt}};
  for (size_t index = 0; index < levels_.size(); ++index) {
    // Only a level that contains all failures can determine the period.
    if (level_trackers_[index].rate.failure_count == overall_tracker_.rate.failure_count)
      candidates.emplace_back(&level_trackers_[index], levels_[index]);
  }
  std::ranges::reverse(candidates);
  for (const auto& item : candidates) {
    const PeriodTracker& tracker = *item.first;
    if (tracker.is_regular && tracker.period > 1 && tracker.runs_since_failure < tracker.period &&
        tracker.rate.failure_count > 1 &&
        compute_order_probability(tracker.rate) <= period_significance_level) {
      return OrderPattern{OrderKind::every_nth, item.second, tracker.period, tracker.rate};
    }
  }
  return std::nullopt;
}

std::optional<OrderPattern> OrderPatternDetector::find_predecessor_pattern() const {
  std::optional<OrderPattern> best;
  double min_p_value = order_significance_level / static_cast<double>(std::max<size_t>(1, levels_.size()));
  for (size_t level = 0; level < levels_.size(); ++level) {
    OrderPattern pattern{OrderKind::after_level, levels_[level]};
    std::vector<RatePair> contrasts;
    for (const auto& [configuration, with] : rates_after_level_[level]) {
      const FailureRate without = rates_after_any_[configuration] - with;
      if (with.run_count == 0 || without.run_count == 0) continue;
      contrasts.push_back({with, without});
      pattern.with += with;
      pattern.without += without;
    }
    if (const double p_value = compute_excess_p_value(contrasts); p_value < min_p_value) {
      min_p_value = p_value;
      best = pattern;
    }
  }
  return best;
}

std::optional<OrderPattern> OrderPatternDetector::find_persistent_pattern() const {
  // Test within each configuration, so that a block of runs of an always-failing configuration does not
  // match.
  double p_value = 1;
  for (const auto& [in_streak, before] : streak_contrasts_)
    p_value *= compute_order_probability({in_streak.run_count, in_streak.run_count + before.run_count});
  if (streak_length_ < 3 || streak_length_ != overall_tracker_.rate.failure_count ||
      p_value > order_significance_level)
    return std::nullopt;
  return OrderPattern{OrderKind::from_then_on,
                      {},
                      streak_start_,
                      {streak_length_, streak_length_},
                      {0, overall_tracker_.rate.run_count - streak_length_}};
}

std::vector<OrderPattern> OrderPatternDetector::find_patterns() const {
  if (overall_tracker_.rate.failure_count == 0) return {};
  if (const auto pattern = find_persistent_pattern()) return {*pattern};
  if (const auto pattern = find_periodic_pattern()) return {*pattern};
  if (const auto pattern = find_predecessor_pattern()) return {*pattern};
  return {};
}

}  // namespace hangtrap::analysis
