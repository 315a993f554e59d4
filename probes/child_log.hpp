#pragma once

#include <cstdint>

namespace hangtrap::probes {

/// Process ids are those of the writer's PID namespace. An unused entry has `signal` 0.
struct SignalEvent {
  int32_t child;
  int32_t parent;
  int32_t signal;
  /// CLOCK_MONOTONIC_COARSE, in milliseconds.
  int64_t time_ms;
};

/// Keeps the most recent events. It is never reset: readers select events by time.
struct SignalEventRing {
  uint64_t write_count;
  SignalEvent events[128];
};

/// Shared memory in which the crash hook logs what happens to the children of a run's processes.
struct ChildLog {
  /// Children that a signal terminated, as the wait family returned them.
  SignalEventRing deaths;
  /// Calls to kill and killpg. `parent` is the caller, and `child` the target process or process group.
  SignalEventRing sent_signals;

  /// Returns true if `parent` sent `signal` to `child`, or to the process group that `child` leads.
  bool was_sent_by_parent(int32_t child, int32_t parent, int32_t signal) const {
    for (const SignalEvent& event : sent_signals.events) {
      if (event.child == child && event.parent == parent && event.signal == signal) return true;
    }
    return false;
  }
};

/// Makes this process and its forked children write to `log`.
void start_child_log(ChildLog& log);

}  // namespace hangtrap::probes
