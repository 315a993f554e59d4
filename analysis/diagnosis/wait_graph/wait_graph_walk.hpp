#pragma once

#include "analysis/diagnosis/wait_graph/wait_graph.hpp"

namespace hangtrap::analysis {

/// A path through the wait-for graph, in which each thread waits for the next.
struct WaitPath {
  std::vector<NodeIndex> nodes;
  /// The index within `nodes` of the thread that the last one waits for in turn.
  std::optional<size_t> cycle_start;
  /// All threads of that cycle are root causes. Otherwise only the last thread is, and the others merely wait
  /// for it to finish.
  bool is_cycle_the_cause = false;

  std::vector<NodeIndex> get_root_causes() const {
    if (nodes.empty()) return {};
    return {is_cycle_the_cause ? nodes.begin() + static_cast<ptrdiff_t>(*cycle_start) : nodes.end() - 1,
            nodes.end()};
  }
};

/// Walks from the roots of `graph`, which must have a node, to the most likely root cause. If `lock_cycle`
/// has threads, the path ends in that cycle.
WaitPath walk_wait_graph(const WaitGraph& graph, const std::vector<pid_t>& lock_cycle);

}  // namespace hangtrap::analysis
