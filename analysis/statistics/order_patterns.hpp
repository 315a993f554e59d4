#pragma once

#include <map>

#include "analysis/statistics/factor_effects.hpp"

namespace hangtrap::analysis {

BOOST_DEFINE_ENUM_CLASS(OrderKind, every_nth, after_level, from_then_on)

struct FactorLevelIndex {
  uint32_t factor = 0;
  uint32_t level = 0;
};
BOOST_DESCRIBE_STRUCT(FactorLevelIndex, (), (factor, level))

/// A dependence of failures on the preceding runs.
struct OrderPattern {
  OrderKind kind = OrderKind::every_nth;
  /// For a periodic pattern, the level whose runs are counted, or empty for all runs. For a predecessor
  /// pattern, the level of the preceding run.
  std::optional<FactorLevelIndex> level;
  /// For a periodic pattern, the period. For a persistent pattern, the number of the first failed run.
  uint64_t run = 0;
  FailureRate with;
  FailureRate without;
};
BOOST_DESCRIBE_STRUCT(OrderPattern, (), (kind, level, run, with, without))

/// Consumes runs in order, in memory that does not grow with the run count.
class OrderPatternDetector {
 public:
  explicit OrderPatternDetector(const std::vector<Configuration>& configurations);

  void add_run(uint64_t number, uint32_t configuration, bool failed);
  std::vector<OrderPattern> find_patterns() const;

 private:
  /// Tracks the failure period of all runs, or of the runs with one level.
  struct PeriodTracker {
    FailureRate rate;
    uint64_t runs_since_failure = 0;
    uint64_t period = 0;
    bool is_regular = true;

    void add_result(bool failed);
  };

  std::optional<OrderPattern> find_periodic_pattern() const;
  std::optional<OrderPattern> find_predecessor_pattern() const;
  std::optional<OrderPattern> find_persistent_pattern() const;

  /// Every level of every factor, and for each configuration its indexes into `levels_`.
  std::vector<FactorLevelIndex> levels_;
  std::vector<std::vector<size_t>> level_indexes_;
  PeriodTracker overall_tracker_;
  std::vector<PeriodTracker> level_trackers_;
  /// Indexed by a level of the preceding run, then by the configuration of the current run.
  std::vector<std::map<uint32_t, FailureRate>> rates_after_level_;
  std::vector<FailureRate> rates_after_any_;
  std::optional<uint32_t> previous_configuration_;
  /// The consecutive failures since the last pass, and each configuration's runs within and before that
  /// streak.
  uint64_t streak_length_ = 0;
  uint64_t streak_start_ = 0;
  std::vector<RatePair> streak_contrasts_;
};

}  // namespace hangtrap::analysis
