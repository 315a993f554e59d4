#pragma once

#include "evidence/snapshot.hpp"

// Determines which GPU queue, and which of its commands, a program waits for.
namespace hangtrap::analysis {

/// Returns those of `queues` that have incomplete commands. A queue with a faulting kernel is first.
/// Otherwise the first is the one that thread `tid`, or else process `pid`, waits for; if that queue waits
/// for other queues, the end of the chain is first, followed by its waiters. `tid` and `pid` can be 0. The
/// warps from a GPU core are moved to the queue that runs the same kernel.
std::vector<GpuQueue> select_queues(const std::vector<GpuQueue>& queues, pid_t pid, pid_t tid);
/// Selects for the first root-cause thread of `diagnosis`.
std::vector<GpuQueue> select_queues(const Snapshot& snapshot, const Diagnosis& diagnosis);

/// A queue that was read from memory shows only how long it was stuck during one snapshot. If it was stuck at
/// the same command in `earlier`, adds the time since then.
void extend_queue_durations(const Snapshot& earlier, Snapshot& snapshot);

/// Returns null if `queue.commands` has no incomplete command.
const QueueCommand* find_oldest_incomplete_command(const GpuQueue& queue);
/// Returns the event that the oldest incomplete command waits for and the program has not set, or null.
const AwaitedEvent* find_unset_user_event(const GpuQueue& queue);
/// Returns the first warps that raised an exception, or null.
const WarpGroup* find_faulting_warps(const GpuQueue& queue);

bool has_incomplete_commands(const GpuQueue& queue);
/// Whether `queue` has incomplete commands and completes none. Its kernel may still be healthy and long.
bool is_queue_stuck(const GpuQueue& queue);

/// Whether a queue of process `pid` completes commands, and thread `tid` is not known to wait for a stuck
/// one.
bool waits_for_advancing_queue(const Snapshot& snapshot, pid_t pid, pid_t tid);

/// Whether the root-cause thread is in a GPU call and the first of `diagnosis.queues`, in the same process,
/// is stuck.
bool waits_for_stuck_queue(const Diagnosis& diagnosis);
/// Like waits_for_stuck_queue, but the queue may also be advancing.
bool waits_for_incomplete_queue(const Diagnosis& diagnosis);
/// Whether, in addition, that queue waits for a user event that was never set.
bool waits_for_unset_user_event(const Diagnosis& diagnosis);

}  // namespace hangtrap::analysis
