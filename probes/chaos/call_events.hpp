#pragma once

#include "probes/chaos/calls.hpp"
#include "probes/chaos/delay_policy.hpp"

// What the wrappers do around each call. These functions preserve errno, and do nothing outside a run.
namespace hangtrap::probes::chaos {

struct CallEvent {
  Visit visit;
  Call call{};
  uintptr_t object = 0;
  /// The call acquires a lock whose order is tracked.
  bool is_acquisition = false;
};

/// `object` is the call's first argument, and `stack_pointer` that of the wrapper's caller.
CallEvent begin_call(Call call, uintptr_t object, void* stack_pointer);
void end_call(const CallEvent& event, long result);

/// Visits the site that has the callers of `origin`, which can be null, for an event that is not a call.
void visit_derived_site(Call call, const SiteEntry* origin);

/// Call before the process gets another thread. Returns that thread's index.
uint32_t allocate_thread_index();
/// Call first on a new thread. `stack_top` is an address in its outermost frame.
void start_thread(uint32_t thread_index, void* stack_top);

}  // namespace hangtrap::probes::chaos
