#include "harness/shrink/delay_search.hpp"

namespace hangtrap::harness {
namespace {

constexpr uint64_t candidate_run_count = 60;
constexpr uint64_t min_reduction_run_count = 10;
constexpr uint64_t comparison_run_count = 6;
constexpr uint64_t measurement_run_count = 20;
/// A measurement with this many failures ends the search.
constexpr uint64_t sufficient_failure_count = 17;
constexpr std::chrono::microseconds max_strengthened_delay = 1s;

bool is_reliable_schedule(const ChaosSchedule& schedule) {
  return schedule.provoked_failure_count >= sufficient_failure_count;
}

class DelaySearch {
 public:
  explicit DelaySearch(const DelayTrialFunction& run_trial) : run_trial_(run_trial) {}

  bool try_candidate(const ChaosSchedule& candidate) { return try_schedule(candidate, candidate_run_count); }

  void remove_perturbations() {
    for (bool ChaosSchedule::*flag : {&ChaosSchedule::has_load, &ChaosSchedule::restricts_affinity}) {
      ChaosSchedule reduced = schedule_;
      if (std::exchange(reduced.*flag, false)) try_reduction(reduced);
    }
    // Delta debugging: removes ever smaller blocks of delays.
    for (size_t block_size = schedule_.delays.size(); block_size > 1;) {
      block_size = (std::min(block_size, schedule_.delays.size()) + 1) / 2;
      for (size_t start = 0; start < schedule_.delays.size();) {
        ChaosSchedule reduced = schedule_;
        const auto first = reduced.delays.begin() + static_cast<ptrdiff_t>(start);
        reduced.delays.erase(
            first, first + static_cast<ptrdiff_t>(std::min(block_size, reduced.delays.size() - start)));
        if (reduced.delays.empty() || !try_reduction(reduced)) start += block_size;
      }
    }
  }

  /// A visit's number varies between runs, and a delay can be too short for the other thread to get ahead.
  ChaosSchedule maximize_rate() {
    ChaosSchedule best = schedule_;
    double best_score = -1;
    for (const ChaosSchedule& variant : list_variants()) {
      const analysis::FailureRate screening = run_trial_(variant, comparison_run_count, false);
      if (screening.run_count == 0) break;
      if (screening.get_value() >= 0.8) {
        ChaosSchedule measured = measure_rate(variant);
        const analysis::FailureRate rate{measured.provoked_failure_count, measured.provoked_run_count};
        if (rate.run_count == 0) break;
        if (is_reliable_schedule(measured)) return measured;
        if (rate.get_value() > best_score) std::tie(best, best_score) = std::pair(variant, rate.get_value());
      } else if (screening.get_value() > best_score) {
        std::tie(best, best_score) = std::pair(variant, screening.get_value());
      }
    }
    return measure_rate(best);
  }

 private:
  bool try_schedule(const ChaosSchedule& schedule, uint64_t run_count) {
    const analysis::FailureRate rate = run_trial_(schedule, run_count, true);
    if (rate.failure_count == 0) return false;
    schedule_ = schedule;
    rate_ += rate;
    return true;
  }

  bool try_reduction(const ChaosSchedule& reduced) {
    if (reduced.delays.empty() && !reduced.has_load && !reduced.restricts_affinity) return false;
    return try_schedule(reduced,
                        std::max(min_reduction_run_count, 4 * rate_.run_count / rate_.failure_count));
  }

  std::vector<ChaosSchedule> list_variants() const {
    std::vector variants{schedule_};
    if (schedule_.delays.empty()) return variants;
    ChaosSchedule every_visit = schedule_;
    every_visit.delays.clear();
    for (ChaosDelay delay : schedule_.delays) {
      delay.visit.reset();
      delay.thread_index.reset();
      const auto has_same_site = [&](const ChaosDelay& other) {
        return is_same_site(other.site, delay.site);
      };
      if (std::ranges::none_of(every_visit.delays, has_same_site)) every_visit.delays.push_back(delay);
    }
    every_visit.budget = compute_delay_budget(every_visit.delays, 4 * schedule_.budget);
    for (const int factor : {1, 4, 16, 128}) {
      for (ChaosSchedule variant : {schedule_, every_visit}) {
        for (ChaosDelay& delay : variant.delays)
          delay.duration =
              std::max(delay.duration, std::min(delay.duration * factor, max_strengthened_delay));
        variant.budget *= factor;
        variants.push_back(std::move(variant));
      }
    }
    variants.erase(variants.begin());
    return variants;
  }

  ChaosSchedule measure_rate(ChaosSchedule schedule) const {
    const analysis::FailureRate rate = run_trial_(schedule, measurement_run_count, false);
    schedule.provoked_failure_count = rate.failure_count;
    schedule.provoked_run_count = rate.run_count;
    return schedule;
  }

  const DelayTrialFunction& run_trial_;
  ChaosSchedule schedule_;
  /// Of the trials that reproduced the failure.
  analysis::FailureRate rate_;
};

}  // namespace

std::optional<ChaosSchedule> reduce_delays(const std::vector<ChaosSchedule>& candidates,
                                           const DelayTrialFunction& run_trial) {
  std::optional<ChaosSchedule> best;
  for (const ChaosSchedule& candidate : candidates) {
    DelaySearch search(run_trial);
    if (!search.try_candidate(candidate)) continue;
    search.remove_perturbations();
    ChaosSchedule reduced = search.maximize_rate();
    if (is_reliable_schedule(reduced)) return reduced;
    // These delays may only favour the race, while another run's are inside it.
    if (!best || reduced.provoked_failure_count > best->provoked_failure_count) best = std::move(reduced);
  }
  return best;
}

}  // namespace hangtrap::harness
