#include "os/concurrency/deadline.hpp"

#include <algorithm>
#include <cerrno>

namespace hangtrap::os {

bool wait_for_any_event(std::span<pollfd> descriptors, Deadline deadline) {
  for (;;) {
    const auto remaining = std::max(deadline - Clock::now(), Clock::duration::zero());
    const auto seconds = std::chrono::floor<std::chrono::seconds>(remaining);
    const timespec timeout{seconds.count(), std::chrono::nanoseconds(remaining - seconds).count()};
    const int ready = ::ppoll(descriptors.data(), descriptors.size(), &timeout, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

bool wait_for_event(int descriptor, short events, Deadline deadline) {
  pollfd poll_entry{descriptor, events, 0};
  return wait_for_any_event({&poll_entry, 1}, deadline);
}

}  // namespace hangtrap::os
