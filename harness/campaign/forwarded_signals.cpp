#include "harness/campaign/forwarded_signals.hpp"

namespace hangtrap::harness {

ForwardedSignals::Counts ForwardedSignals::read_counts() {
  // A signal sent to both hangtrap processes arrives twice, because the front process forwards its copy.
  constexpr Duration duplicate_interval = 250ms;
  const std::lock_guard lock(mutex_);
  while (const auto signal = queue_.take_signal()) {
    const size_t index = *signal == signal_numbers[0] ? 0 : 1;
    if (get_time_since(arrival_times_[index]) <= duplicate_interval) continue;
    arrival_times_[index] = Clock::now();
    ++counts_[index];
  }
  return counts_;
}

}  // namespace hangtrap::harness
