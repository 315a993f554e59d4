#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap::watchdog {

/// Why a run is suspect, and when it will be terminated unless it continues.
struct TerminationForecast {
  /// Empty if the run makes progress, but has lasted far longer than the passing runs.
  std::optional<Duration> no_progress_duration;
  Duration run_duration{};
  /// Empty if no timeout applies.
  std::optional<Verdict> verdict;
  Duration remaining_time{};
};

}  // namespace hangtrap::watchdog
