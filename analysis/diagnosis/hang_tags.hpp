#pragma once

#include "analysis/diagnosis/wait_graph/wait_graph_walk.hpp"

namespace hangtrap::analysis {

/// Returns the tags that follow from `snapshot` and from the threads of `path`, which can be empty.
std::vector<HangTag> collect_hang_tags(const Snapshot& snapshot, const WaitGraph& graph,
                                       const LockGraph& locks, const WaitPath& path);

}  // namespace hangtrap::analysis
