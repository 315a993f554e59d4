#include "watchdog/progress/no_progress_history.hpp"

namespace hangtrap::watchdog {
namespace {

constexpr Duration burst_length = 100ms;
/// The two phases overlap, since runs differ in their numbers of bursts.
constexpr uint64_t first_steady_state_burst = 5;
constexpr uint64_t last_startup_burst = 10;

}  // namespace

void NoProgressHistory::add_progress(Duration time, Duration duration) {
  const bool is_new_burst = burst_count_ == 0 || time - burst_start_ >= burst_length;
  if (is_new_burst) confirmed_ = all_;
  all_.overall = std::max(all_.overall, duration);
  if (burst_count_ >= first_steady_state_burst) all_.steady_state = std::max(all_.steady_state, duration);
  last_progress_ = time;
  if (!is_new_burst) return;
  ++burst_count_;
  burst_start_ = time;
}

bool NoProgressHistory::may_be_in_startup() const {
  return burst_count_ <= last_startup_burst;
}

std::optional<PhaseDurations> NoProgressHistory::get_phase_durations(Duration end_time) const {
  if (burst_count_ < first_steady_state_burst) return std::nullopt;
  return PhaseDurations{all_.steady_state, end_time - last_progress_, last_progress_};
}

}  // namespace hangtrap::watchdog
