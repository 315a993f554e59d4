#pragma once

#include "evidence/gpu_calls.hpp"
#include "evidence/snapshot.hpp"

// Finds the APIs that a run used and the recorder missed, in whole or in part.
namespace hangtrap::recorder {

/// What the trace buffer shows of the recorders, in all processes together.
struct RecorderState {
  /// A bit for each probes::RecorderNotice.
  uint32_t notices = 0;
  std::vector<Api> apis_with_calls;
};

/// Returns the gaps that the recorders have reported themselves.
std::vector<MissingEvidence> list_reported_gaps(uint32_t notices);

/// Returns a gap for each API whose runtime a process of `snapshot` uses without its recorder.
std::vector<MissingEvidence> find_unloaded_recorders(const Snapshot& snapshot, const RecorderState& state);

/// The same for processes that have exited, of which only the paths of their `libraries` are known.
std::vector<MissingEvidence> find_unloaded_recorders(const std::vector<std::string>& libraries,
                                                     const RecorderState& state);

}  // namespace hangtrap::recorder
