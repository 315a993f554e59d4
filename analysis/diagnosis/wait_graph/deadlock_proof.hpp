#pragma once

#include "analysis/diagnosis/thread_history.hpp"
#include "analysis/diagnosis/wait_graph/lock_graph.hpp"

namespace hangtrap::analysis {

/// Returns the cycle of `locks` if it lasts from the first to the last sample, which rules out an artefact of
/// non-atomic sampling; otherwise an empty list.
std::vector<pid_t> find_persistent_cycle(const std::vector<ThreadHistory>& histories, const LockGraph& locks);

/// Whether every thread of `snapshot` waits without a timeout for something that only another of its threads
/// could do.
bool are_all_threads_deadlocked(const Snapshot& snapshot);

}  // namespace hangtrap::analysis
