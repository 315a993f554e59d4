#pragma once

#include "probes/chaos/shared_state.hpp"

namespace hangtrap::probes::chaos {

/// One thread's passage through a site.
struct Visit {
  SiteEntry* site = nullptr;
  VisitId id{};
  /// The number of sites that the thread has visited before.
  uint32_t earlier_event_count = 0;
  /// The thread holds Python's GIL at a point at which the interpreter could release it.
  bool can_release_gil = false;
};

/// Sleeps if the run's seed or its fixed delays select this side of `visit`, and logs the delay.
void apply_delay(const Visit& visit, bool is_after);

}  // namespace hangtrap::probes::chaos
