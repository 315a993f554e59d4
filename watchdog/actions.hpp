#pragma once

#include <variant>

#include "watchdog/progress/call_progress.hpp"
#include "watchdog/progress/hang_timeout_estimator.hpp"

// What the watchdog asks its caller to do, and what the caller reports back.
namespace hangtrap::watchdog {

/// The status of the tasks that the target has submitted to a batch system.
struct RemoteTaskStatus {
  SnapshotCoverage coverage = SnapshotCoverage::full;
  bool is_queued = false;
  CallProgress mpi_calls;
};

struct WatchdogResult {
  Outcome outcome;
  Verdict verdict;
  Snapshot snapshot;
};

namespace action {

/// Nothing is due before the next tick.
struct Wait {};

/// Read each process's memory map and environment while they are readable, then call
/// `handle_process_metadata_cached`.
struct CacheProcessMetadata {};

/// Poll the processes, then call `handle_poll_result`.
struct PollProcesses {};

/// Take and diagnose a snapshot, then call `handle_snapshot`.
struct TakeSnapshot {
  Duration sampling_window{};
  /// Whether stopping a thread may interrupt its system call.
  bool may_interrupt = false;
  /// These three values are copied into the snapshot.
  Duration no_progress_duration{};
  std::optional<Phase> phase;
  bool has_only_repeated_output = false;
  /// The previous snapshot of the current stall, or null. Valid until `handle_snapshot` is called.
  const Snapshot* previous_snapshot = nullptr;
  /// The snapshot is not reported unless the run fails, so other nodes are not contacted for it.
  bool is_early = false;
  /// For analysis::mark_healthy_stacks.
  const analysis::StackHashes* healthy_stacks = nullptr;
};

/// Add the system state to `snapshot`, store it, then pass it to `handle_stall_stored`.
struct StoreStall {
  Snapshot snapshot;
  size_t stall_index = 0;
};

/// Store `snapshot` as that of an interrupted run that had not stalled. No action follows.
struct StoreInterruption {
  Snapshot snapshot;
};

/// End the run with `result`. No action follows.
struct Terminate {
  WatchdogResult result;
};

}  // namespace action

using Action =
    std::variant<action::Wait, action::CacheProcessMetadata, action::PollProcesses, action::TakeSnapshot,
                 action::StoreStall, action::StoreInterruption, action::Terminate>;

}  // namespace hangtrap::watchdog
