#pragma once

#include "analysis/diagnosis/collectives/rank_wait_graph.hpp"
#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"

// Diagnoses a parallel job rank by rank. docs/clusters.md describes how outlier ranks are chosen.
namespace hangtrap::analysis {

bool is_parallel_job(const Snapshot& snapshot);

/// Whether a rank stays in one wait for its peers.
bool has_waiting_ranks(const Diagnosis& diagnosis);

/// Returns the diagnosis of the first outlier rank, with the groups of all ranks.
Diagnosis diagnose_ranks(const Snapshot& snapshot, const Rules& rules);

struct JobRanks {
  /// The most likely root cause comes first.
  std::vector<RankGroup> groups;
  RankWaitPath path;
};

/// Merges the rank groups of `nodes` that are at the same code location, and follows the waits between ranks.
JobRanks compare_ranks(const std::vector<NodeSummary>& nodes);

}  // namespace hangtrap::analysis
