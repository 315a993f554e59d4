#pragma once

#include <array>
#include <csignal>
#include <mutex>

#include "os/concurrency/deadline.hpp"
#include "os/process/signals.hpp"

namespace hangtrap::harness {

/// Counts the signals that hangtrap forwards to every active run. Batch systems send them to request a
/// checkpoint. They must be blocked before any thread starts. Thread-safe.
class ForwardedSignals {
 public:
  static constexpr std::array signal_numbers{SIGUSR1, SIGUSR2};
  /// One count for each element of `signal_numbers`.
  using Counts = std::array<uint64_t, signal_numbers.size()>;

  Counts read_counts();

 private:
  std::mutex mutex_;
  os::SignalQueue queue_{SIGUSR1, SIGUSR2};
  Counts counts_{};
  std::array<Clock::time_point, signal_numbers.size()> arrival_times_{};
};

}  // namespace hangtrap::harness
