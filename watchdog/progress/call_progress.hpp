#pragma once

#include <algorithm>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::watchdog {

/// The MPI calls that a set of ranks has completed.
struct CallProgress {
  uint64_t completed_count = 0;
  /// Meaningful only if `completed_count` is not 0.
  Duration last_call_age{};

  void add_calls(const CallProgress& other) {
    if (other.completed_count == 0) return;
    last_call_age = completed_count == 0 ? other.last_call_age : std::min(last_call_age, other.last_call_age);
    completed_count += other.completed_count;
  }
};

}  // namespace hangtrap::watchdog
