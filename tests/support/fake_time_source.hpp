#pragma once

#include "watchdog/progress/time_source.hpp"

namespace hangtrap::test {

/// A clock that moves only when `advance_by` is called.
class FakeTimeSource final : public watchdog::TimeSource {
 public:
  Clock::time_point now() const override { return time_; }
  void advance_by(Clock::duration duration) { time_ += duration; }

 private:
  Clock::time_point time_;
};

}  // namespace hangtrap::test
