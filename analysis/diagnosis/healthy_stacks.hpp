#pragma once

#include <set>

#include "evidence/snapshot.hpp"

// A stack that also occurs in passing runs is less likely to be the cause of a hang.
namespace hangtrap::analysis {

using StackHashes = std::set<size_t>;

/// Equal for threads at the same code locations, in any process of the same program.
size_t hash_stack(const Process& process, const Thread& thread);

/// Adds the stacks of the threads that are not running, until `hashes` has reached its size limit.
void collect_stack_hashes(const Snapshot& snapshot, StackHashes& hashes);

/// Sets Thread::is_seen_in_healthy_run in the first sample.
void mark_healthy_stacks(Snapshot& snapshot, const StackHashes& healthy_hashes);

}  // namespace hangtrap::analysis
