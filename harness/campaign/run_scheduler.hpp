#pragma once

#include <random>

#include "evidence/campaign.hpp"
#include "harness/plan/plan.hpp"

namespace hangtrap::harness {

/// Chooses the configuration and number of the next run.
class RunScheduler {
 public:
  RunScheduler(const Plan& plan, size_t configuration_count) : plan_(plan), progress_(configuration_count) {}

  /// Counts a run of an earlier session.
  void restore_run(const Run& run);
  /// Returns std::nullopt when all runs are scheduled. `elapsed` includes earlier sessions.
  std::optional<Run> schedule_next_run(Duration elapsed);
  void record_run_end(const Run& run);
  uint64_t get_last_run_number() const { return last_run_number_; }

 private:
  struct ConfigurationProgress {
    uint64_t scheduled_count = 0;
    uint64_t skip_count = 0;
    bool has_run = false;
  };

  bool is_exhausted(const ConfigurationProgress& progress) const;
  std::optional<uint32_t> select_next_in_order(Duration elapsed) const;
  std::optional<uint32_t> select_next_interleaved();

  const Plan& plan_;
  std::vector<ConfigurationProgress> progress_;
  /// The remaining configurations of the current round, in reverse order.
  std::vector<uint32_t> round_;
  std::mt19937_64 random_;
  uint64_t last_run_number_ = 0;
};

}  // namespace hangtrap::harness
