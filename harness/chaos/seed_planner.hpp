#pragma once

#include <deque>
#include <random>
#include <unordered_map>

#include "analysis/rules.hpp"
#include "harness/chaos/chaos_observation.hpp"
#include "probes/chaos/seed.hpp"

namespace hangtrap::harness {

/// Chooses the seed of each run of one configuration from what earlier runs have shown. Not thread-safe.
class SeedPlanner {
 public:
  /// `rules` must outlive this object.
  SeedPlanner(const analysis::Rules& rules, uint64_t random_seed) : rules_(rules), random_(random_seed) {}

  uint64_t choose_seed();
  void learn_sites(const ChaosObservation& observation);
  /// Adds variations of a failed run's seed that have only one of its last delays.
  void learn_failed_delays(const ChaosObservation& observation, uint64_t seed);
  /// `duration` is that of the whole run, including its delays.
  void learn_result(const ChaosRecord& record, bool has_failed, std::chrono::microseconds duration);
  /// Returns the median duration of recent passing runs without their delays, or a default.
  std::chrono::microseconds get_natural_duration() const;

 private:
  using SeedFields = probes::chaos::SeedFields;

  struct KnownSite {
    uint64_t key = 0;
    /// Equal for the sites of one call instruction, or of one line of Python.
    uint64_t location_key = 0;
    bool is_in_program = false;
    /// A delay there holds Python's GIL.
    bool holds_gil = false;
    uint32_t flags = 0;
    /// The counts are those of the latest run that visited it.
    uint32_t visit_count = 0;
    std::vector<probes::chaos::ThreadVisits> thread_visits;
    probes::chaos::VisitId inverted_visit{};
    uint64_t run_count = 0;
    uint64_t focus_count = 0;
  };

  /// A seed with which a run has failed, or a variation of one.
  struct Candidate {
    uint64_t seed = 0;
    uint64_t failure_count = 0;
    uint64_t pass_count = 0;

    double estimate_rate() const;
  };

  uint32_t draw_integer(uint32_t minimum, uint32_t maximum);
  bool draw_boolean(double probability);
  double draw_log_uniform(double minimum, double maximum);
  double draw_total_delay_us();
  KnownSite& draw_site();
  void add_site(const ChaosObservation& observation, const probes::chaos::SiteEntry& entry);
  void add_focus(SeedFields& fields, double total_delay_us);
  SeedFields explore_seed();
  SeedFields mutate_seed(SeedFields fields);
  const Candidate& draw_candidate();
  Candidate& add_candidate(uint64_t seed);

  const analysis::Rules& rules_;
  std::mt19937_64 random_;
  std::vector<KnownSite> sites_;
  std::unordered_map<uint64_t, size_t> site_indexes_;
  std::unordered_map<uint64_t, uint32_t> location_site_counts_;
  std::vector<Candidate> candidates_;
  std::deque<std::chrono::microseconds> natural_durations_;
  uint64_t observed_run_count_ = 0;
  uint32_t thread_count_ = 1;
  /// The time that runs may still be slowed by, in multiples of the natural duration.
  double slowdown_credit_ = 0;
};

}  // namespace hangtrap::harness
