#pragma once

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::analysis {

/// Determines which threads hang or have crashed, and how, from `snapshot` alone.
Diagnosis diagnose_snapshot(const Snapshot& snapshot, const Rules& rules);

/// Like diagnose_snapshot, but ignores ranks. `root_cause_tid` is taken as the root cause unless there is a
/// deadlock or a thread makes progress.
Diagnosis diagnose_threads(const Snapshot& snapshot, const Rules& rules,
                           std::optional<pid_t> root_cause_tid = {});

}  // namespace hangtrap::analysis
