#pragma once

#include "analysis/diagnosis/wait_graph/task_path.hpp"
#include "analysis/diagnosis/wait_graph/wait_graph_walk.hpp"

// Converts the result of a walk into evidence.
namespace hangtrap::analysis {

/// Returns an edge for each thread of `path` that waits, and for each of `tasks`, which the last thread runs.
std::vector<WaitEdge> list_wait_edges(const WaitGraph& graph, const WaitPath& path,
                                      const std::vector<ClassifiedTask>& tasks);

/// Returns the few threads that the last thread of `path` most likely waits for, if that is unknown.
std::vector<NodeIndex> list_possible_targets(const WaitGraph& graph, const WaitPath& path);

/// If a thread of `path` waits in vain because a child of its process has died, cuts `path` off after that
/// thread and returns the child.
std::optional<DeadChild> cut_path_at_dead_child(const WaitGraph& graph, const Snapshot& snapshot,
                                                WaitPath& path);

}  // namespace hangtrap::analysis
