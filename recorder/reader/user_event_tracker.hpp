#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "recorder/reader/entry_decoder.hpp"

namespace hangtrap::recorder {

/// Tracks OpenCL user events. An unset user event of any age can block a queue.
class UserEventTracker {
 public:
  /// The calls of one thread buffer arrive in order, but one buffer can be far ahead of another.
  void record_call(const RawCall& raw, const TickClock& clock) {
    const auto call = static_cast<probes::CallId>(raw.start.head.call);
    if (!events_.empty() || call == probes::CallId::clCreateUserEvent ||
        call == probes::CallId::clSetUserEventStatus)
      update_events(call, raw, clock);
  }

  /// For each unset event, adds or marks its creation call in `calls` and adds the first commands that wait
  /// for it. Skips events created before `last_overrun_ticks`, because a lost call may have set them.
  void add_unset_event_calls(std::vector<GpuCall>& calls, const TickClock& clock,
                             uint64_t last_overrun_ticks) const;

 private:
  /// A process id and an event handle.
  using Key = std::pair<uint64_t, uint64_t>;

  struct UnsetEvent {
    /// The first element is the call that created the event.
    std::vector<OwnedCall> calls;
    int64_t reference_count = 1;
  };

  void update_events(probes::CallId call, const RawCall& raw, const TickClock& clock);
  void record_wait(const RawCall& raw, const TickClock& clock);

  boost::unordered_flat_map<Key, UnsetEvent> events_;
  boost::unordered_flat_map<Key, uint64_t> last_set_ticks_;
  uint64_t history_start_ticks_ = 0;
};

}  // namespace hangtrap::recorder
