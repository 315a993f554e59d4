#pragma once

#include "evidence/snapshot.hpp"

namespace hangtrap::analysis {

struct RankWaitPath {
  /// From the operation that the first waiting ranks are in to the root cause.
  std::vector<Collective> collectives;
  std::vector<WaitEdge> edges;
  /// Empty if the operations single out no rank, as when all ranks have entered a collective.
  std::optional<uint32_t> root_cause_rank;
  /// The path ends in a cycle of blocking MPI calls that have no wildcard.
  bool is_deadlock = false;
};

/// Follows the waits between the ranks of `nodes`. `groups` are their merged groups, the most likely root
/// cause first, which decides between several ranks that others wait for.
RankWaitPath walk_rank_waits(const std::vector<NodeSummary>& nodes, const std::vector<RankGroup>& groups);

}  // namespace hangtrap::analysis
