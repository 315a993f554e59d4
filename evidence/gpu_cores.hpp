#pragma once

#include "evidence/campaign.hpp"

// How a run's journal entry describes its NVIDIA GPU cores; see docs/gpu-cores.md.
namespace hangtrap {

/// The `item` of the MissingEvidence for a core that was not obtained.
inline constexpr const char* gpu_core_item = "a GPU core";

inline bool lacks_gpu_core(const Run& run) {
  return std::ranges::any_of(run.missing_evidence,
                             [](const MissingEvidence& entry) { return entry.item == gpu_core_item; });
}

/// Returns true if the driver aborted the run after it wrote a core for a GPU fault. No other run has both
/// the outcome `fail` and a signal.
inline bool is_gpu_fault(const Run& run) {
  return run.outcome == Outcome::fail && !run.signal.empty();
}

}  // namespace hangtrap
