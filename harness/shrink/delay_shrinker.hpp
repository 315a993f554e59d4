#pragma once

#include "harness/shrink/campaign_shrinker.hpp"

namespace hangtrap::harness {

struct DelayShrinkResult {
  /// Empty if the delays of no failed run reproduced the failure.
  std::optional<ChaosSchedule> schedule;
  /// Where `schedule` is stored.
  std::string path;
  StopReason stop = StopReason::done;
};

/// Reduces the delays of a failure in a configuration that ran under chaos, and measures its rate with and
/// without them. `stored_signature` is the failure's signature in the journal. `on_trial_start` gets a
/// description of each trial.
DelayShrinkResult shrink_delays(const CampaignContext& context, const ShrinkTarget& target,
                                const std::string& stored_signature, Duration budget,
                                const std::function<void(const std::string&)>& on_trial_start);

}  // namespace hangtrap::harness
