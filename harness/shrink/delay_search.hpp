#pragma once

#include <functional>

#include "analysis/statistics/failure_rate.hpp"
#include "evidence/chaos_schedule.hpp"

// Searches for the few delays that make a failure frequent, independently of how trials are run.
namespace hangtrap::harness {

/// Runs `schedule` `run_count` times, or until the first failure if `until_failure` is set. Returns no runs
/// once the search must stop.
using DelayTrialFunction = std::function<analysis::FailureRate(const ChaosSchedule& schedule,
                                                               uint64_t run_count, bool until_failure)>;

/// Reduces `candidates` in order until a result is reliable, and returns the best, with its rate in new runs.
/// Returns std::nullopt if none reproduces it.
std::optional<ChaosSchedule> reduce_delays(const std::vector<ChaosSchedule>& candidates,
                                           const DelayTrialFunction& run_trial);

}  // namespace hangtrap::harness
