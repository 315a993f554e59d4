#include "watchdog/stall_log.hpp"

namespace hangtrap::watchdog {
namespace {

constexpr size_t max_stall_count = 8;
constexpr uint64_t recovery_burst_count = 5;

}  // namespace

size_t StallLog::begin_stall(const SystemText& signature, uint64_t burst_count) {
  stalls_ = get_stalls(burst_count);
  // The thread of an earlier stall has moved on if the run is now blocked elsewhere.
  for (Stall& stall : stalls_) stall.recovered = stall.recovered || stall.signature != signature;
  if (stalls_.size() == max_stall_count) stalls_.pop_back();
  stalls_.push_back({signature});
  burst_count_at_last_stall_ = burst_count;
  return stalls_.size() - 1;
}

std::vector<Stall> StallLog::get_stalls(uint64_t burst_count) const {
  std::vector<Stall> stalls = stalls_;
  for (Stall& stall : stalls)
    stall.recovered = stall.recovered || burst_count >= burst_count_at_last_stall_ + recovery_burst_count;
  return stalls;
}

}  // namespace hangtrap::watchdog
