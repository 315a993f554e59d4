#pragma once

#include "evidence/snapshot.hpp"

namespace hangtrap::analysis {

/// Attributes the diagnosed hang or crash to the application or the runtime. It needs no rules, so a stored
/// snapshot can be attributed later. Returns `unknown` unless the stacks are conclusive: a GPU wait looks the
/// same for a kernel bug and for a driver bug.
Attribution attribute_fault(const Snapshot& snapshot, const Diagnosis& diagnosis);

}  // namespace hangtrap::analysis
