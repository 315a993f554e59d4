#pragma once

#include "evidence/campaign.hpp"

// `watch -- COMMAND` stores a campaign in which run 1 is the job, and each further run is a crash that the
// job survived.
namespace hangtrap {

/// The name of the RunOption that marks such a campaign.
constexpr const char* watched_job_option = "watch";

inline bool is_watched_job(const Campaign& campaign) {
  return std::ranges::any_of(campaign.options,
                             [](const RunOption& option) { return option.name == watched_job_option; });
}

}  // namespace hangtrap
