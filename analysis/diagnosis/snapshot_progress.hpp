#pragma once

#include <map>
#include <set>

#include "evidence/snapshot.hpp"

namespace hangtrap::analysis {

/// Whether the run made progress between two diagnosed snapshots of one stall, although both show it waiting.
bool has_progress_between(const Snapshot& earlier, const Snapshot& later);

/// Marks the threads in `later` whose timer period exceeds the duration of a snapshot. Their wakeups are
/// visible only between snapshots.
void mark_slow_timer_threads(const Snapshot& earlier, Snapshot& later);

/// Returns the remaining time, by thread id, of each timed wait whose expiry can end the stall of the
/// diagnosed `snapshot`. A wait that has already expired and restarted, or that lasts more than a day, does
/// not count.
std::map<pid_t, Duration> find_pending_timeouts(const Snapshot& snapshot);

/// Whether one of the pending timeouts is that of a thread that has a visible connection to the stall.
bool has_involved_timed_wait(const Snapshot& snapshot);

/// Returns the threads whose output shows that the run of the diagnosed `snapshot` makes progress.
std::set<pid_t> find_required_threads(const Snapshot& snapshot);

/// Whether the root-cause thread sleeps in a wait that no thread without a connection to it can end.
bool is_root_cause_motionless(const Diagnosis& diagnosis);

}  // namespace hangtrap::analysis
