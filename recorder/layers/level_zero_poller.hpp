#pragma once

#include <level_zero/ze_api.h>

// Level Zero has no completion callbacks, so a thread queries the events and fences of commands that have
// been incomplete for a while. It makes no call while the program itself observes completions sooner than
// that.
namespace hangtrap::probes {

/// The driver's functions, below the recorder. Null until the tables have been filled.
inline ze_result_t (*query_event_status)(ze_event_handle_t);
inline ze_result_t (*query_fence_status)(ze_fence_handle_t);

/// Starts the thread, unless this process has one.
void start_event_poller();

/// While it exists, no query is in progress.
class EventPollerLock {
 public:
  EventPollerLock();
  EventPollerLock(const EventPollerLock&) = delete;
  ~EventPollerLock();
};

}  // namespace hangtrap::probes
