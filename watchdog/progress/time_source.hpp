#pragma once

#include "os/concurrency/deadline.hpp"

namespace hangtrap::watchdog {

/// The monotonic clock behind every decision of the watchdog. Tests inject one that they advance manually.
class TimeSource {
 public:
  virtual ~TimeSource() = default;
  virtual Clock::time_point now() const = 0;
};

class SteadyTimeSource final : public TimeSource {
 public:
  Clock::time_point now() const override { return Clock::now(); }
};

}  // namespace hangtrap::watchdog
