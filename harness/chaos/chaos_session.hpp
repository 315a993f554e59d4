#pragma once

#include <set>

#include "evidence/campaign.hpp"
#include "harness/chaos/seed_planner.hpp"
#include "harness/chaos/site_locator.hpp"

namespace hangtrap::harness {

/// What the runs of a session have learned under --chaos. Thread-safe.
class ChaosSession {
 public:
  explicit ChaosSession(const analysis::Rules& rules) : rules_(rules), locator_(rules) {}

  /// Learns from a run of an earlier session.
  void restore_run(const Run& run);
  /// Returns `function(planner)` for the planner of `configuration`.
  template <class Function>
  auto call_planner(uint32_t configuration, Function function) {
    const std::lock_guard lock(mutex_);
    auto planner = planners_.find(configuration);
    if (planner == planners_.end())
      planner = planners_.try_emplace(configuration, rules_, std::random_device()()).first;
    return function(planner->second);
  }
  /// Returns true if no run has reported an inversion between these sites, and the limit on reports allows
  /// it.
  bool register_inversion(uint64_t first_site_key, uint64_t second_site_key);
  SiteLocator& get_locator() { return locator_; }

 private:
  const analysis::Rules& rules_;
  SiteLocator locator_;
  std::mutex mutex_;
  std::map<uint32_t, SeedPlanner> planners_;
  std::set<std::pair<uint64_t, uint64_t>> inversions_;
};

}  // namespace hangtrap::harness
