#pragma once

#include "harness/campaign/campaign_runner.hpp"
#include "harness/shrink/shrink_search.hpp"

namespace hangtrap::harness {

struct ShrinkTarget {
  SystemText signature;
  uint32_t configuration = 0;
  /// The failure rate of `signature` in `configuration`.
  analysis::FailureRate rate;
  /// If set, it replaces the value of the configuration's chaos setting.
  std::string chaos_value;
};

struct ShrinkResult {
  ShrinkSearchResult search_result;
  /// Each trial is a separate campaign below this directory.
  std::string directory;
  /// Empty if no trial failed.
  std::string smallest_failing_directory;
  uint64_t trial_count = 0;
  StopReason stop = StopReason::done;
};

/// `context` holds the original campaign's plan and output directory. `on_trial_start` is called before each
/// trial.
ShrinkResult shrink_campaign(
    const CampaignContext& context, const ShrinkTarget& target, Duration budget,
    const std::function<void(const std::vector<Assignment>&, uint64_t run_count)>& on_trial_start);

}  // namespace hangtrap::harness
