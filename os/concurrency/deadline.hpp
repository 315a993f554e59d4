#pragma once

#include <poll.h>

#include <chrono>
#include <span>

namespace hangtrap {

using namespace std::chrono_literals;

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
using Duration = std::chrono::milliseconds;

inline Deadline make_deadline(Clock::duration duration) {
  return Clock::now() + duration;
}

inline Duration get_time_since(Clock::time_point start) {
  return std::chrono::duration_cast<Duration>(Clock::now() - start);
}

namespace os {

/// Waits for an event on any of `descriptors`. Returns false if `deadline` passes first.
bool wait_for_any_event(std::span<pollfd> descriptors, Deadline deadline);
bool wait_for_event(int descriptor, short events, Deadline deadline);

}  // namespace os
}  // namespace hangtrap
