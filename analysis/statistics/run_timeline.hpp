#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap::analysis {

struct TimeSlot {
  uint64_t passes = 0;
  uint64_t hangs = 0;
  uint64_t other_failures = 0;
  uint64_t without_result = 0;
};
BOOST_DESCRIBE_STRUCT(TimeSlot, (), (passes, hangs, other_failures, without_result))

/// A histogram of runs by start time. The slot length doubles as the campaign grows.
struct Timeline {
  static constexpr size_t max_slot_count = 192;

  Timestamp start{};
  Timestamp end{};
  Duration slot_length = 1ms;
  std::vector<TimeSlot> slots;

  void add_run(const Run& run);
};
BOOST_DESCRIBE_STRUCT(Timeline, (), (start, end, slot_length, slots))

}  // namespace hangtrap::analysis
