#include "harness/chaos/chaos_session.hpp"

namespace hangtrap::harness {

void ChaosSession::restore_run(const Run& run) {
  if (!run.chaos || (run.outcome != Outcome::pass && !is_failure(run))) return;
  call_planner(run.configuration, [&](SeedPlanner& planner) {
    planner.learn_result(*run.chaos, is_failure(run), run.duration);
  });
}

bool ChaosSession::register_inversion(uint64_t first_site_key, uint64_t second_site_key) {
  const std::lock_guard lock(mutex_);
  return inversions_.size() < probes::chaos::max_inversion_count &&
         inversions_.insert(std::minmax(first_site_key, second_site_key)).second;
}

}  // namespace hangtrap::harness
