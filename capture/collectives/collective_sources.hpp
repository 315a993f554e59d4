#pragma once

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::capture {

/// Adds the operations from NCCL's RAS and PyTorch's flight recorder, unless the stacks in `snapshot` show
/// that all ranks make progress. One RAS query covers all nodes, so with `is_one_of_several_nodes` only rank
/// 0's node sends it.
void add_collective_operations(Snapshot& snapshot, const analysis::Rules& rules,
                               bool is_one_of_several_nodes = false);

}  // namespace hangtrap::capture
