#pragma once

#include <span>

#include "evidence/diagnosis.hpp"

namespace hangtrap::analysis {

struct IncompleteOperation {
  Collective collective;
  /// The ranks that can complete it. For a receive from any rank, that is more than `collective.missing`.
  std::vector<uint32_t> awaited_ranks;
  bool has_wildcard = false;
};

/// Compares the operations of all ranks, from the most detailed source that has a pending one. If none has,
/// it compares the stacks in `groups`. `is_waiting[rank]` is true if the rank's stack shows a wait for its
/// peers; it is also true for a rank that was not captured. Its size is the number of ranks.
std::vector<IncompleteOperation> find_incomplete_operations(std::span<const RankOperation* const> operations,
                                                            const std::vector<RankGroup>& groups,
                                                            const std::vector<bool>& is_waiting);

}  // namespace hangtrap::analysis
