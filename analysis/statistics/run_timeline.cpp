#include "analysis/statistics/run_timeline.hpp"

namespace hangtrap::analysis {

void Timeline::add_run(const Run& run) {
  if (slots.empty()) start = run.started;
  end = std::max(end, run.started + run.duration);
  const Duration offset = std::max(run.started - start, Duration());
  for (; offset >= slot_length * max_slot_count; slot_length *= 2) {
    std::vector<TimeSlot> merged_slots((slots.size() + 1) / 2);
    for (size_t index = 0; index < slots.size(); ++index) {
      for (const auto count :
           {&TimeSlot::passes, &TimeSlot::hangs, &TimeSlot::other_failures, &TimeSlot::without_result})
        merged_slots[index / 2].*count += slots[index].*count;
    }
    slots = std::move(merged_slots);
  }
  const auto index = static_cast<size_t>(offset / slot_length);
  slots.resize(std::max(slots.size(), index + 1));
  TimeSlot& slot = slots[index];
  ++(run.outcome == Outcome::pass   ? slot.passes
     : run.outcome == Outcome::hang ? slot.hangs
     : is_failure(run)              ? slot.other_failures
                                    : slot.without_result);
}

}  // namespace hangtrap::analysis
