#pragma once

#include "evidence/snapshot.hpp"

namespace hangtrap::harness {

/// Adds to `snapshot.dead_children`, oldest first, the children that its processes have reaped since
/// `run_start`, and removes the zombies that their own parent killed. `log_descriptor` is that of the run's
/// LoadedLibraryLog. Has a timeout.
void add_reaped_children(int log_descriptor, Clock::time_point run_start, Snapshot& snapshot);

}  // namespace hangtrap::harness
