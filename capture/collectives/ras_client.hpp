#pragma once

#include "evidence/snapshot.hpp"

namespace hangtrap::capture {

/// Asks the RAS subsystem of the NCCL or RCCL in `snapshot`'s ranks for their collective counts, and adds the
/// operations, or why there are none. It connects only to an address on which no other process listens.
void add_ras_operations(Snapshot& snapshot);

}  // namespace hangtrap::capture
