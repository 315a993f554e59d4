#include "analysis/diagnosis/wait_graph/wait_graph_walk.hpp"

#include <set>

namespace hangtrap::analysis {
namespace {

/// Less than any difference between an ordinary wait and a thread that is stuck in a driver.
constexpr int dependent_thread_penalty = 32;

/// A breadth-first search from the roots.
class WaitGraphSearch {
 public:
  explicit WaitGraphSearch(const WaitGraph& graph) : graph_(graph) {
    // A process tree can be empty at the top only if process ids were reused during the capture.
    for (const NodeIndex root : graph.get_roots().empty() ? std::vector<NodeIndex>{0} : graph.get_roots()) {
      if (!visits_.try_emplace(root, Visit{.is_secondary = !visits_.empty()}).second) continue;
      order_.push_back(root);
      for (size_t index = order_.size() - 1; index < order_.size(); ++index) visit_successors(order_[index]);
    }
  }

  /// Returns the path from a root to `node`, or only `node` if the search has not reached it.
  std::vector<NodeIndex> get_path_to(NodeIndex node) const {
    std::vector path{node};
    while (visits_.contains(path.back()) && visits_.at(path.back()).parent)
      path.push_back(*visits_.at(path.back()).parent);
    std::ranges::reverse(path);
    return path;
  }

  std::optional<NodeIndex> find_first_reached(const std::vector<NodeIndex>& nodes) const {
    const auto found = std::ranges::find_first_of(order_, nodes);
    return found != order_.end() ? std::optional(*found) : std::nullopt;
  }

  /// Returns the reached thread that waits for no better candidate and has the highest weight.
  NodeIndex find_root_cause() const {
    const std::set<NodeIndex> explained_nodes = find_explained_nodes();
    return std::ranges::max(order_, {}, [&](NodeIndex node) {
      const bool is_end = is_candidate(node) && !explained_nodes.contains(node);
      const int penalty_count =
          (visits_.at(node).is_secondary ? 1 : 0) + (find_awaited_ancestor(node) ? 1 : 0);
      return std::tuple(is_end,
                        is_end ? graph_.get_nodes()[node].weight - penalty_count * dependent_thread_penalty
                               : static_cast<int>(visits_.at(node).depth));
    });
  }

  /// Returns the nearest thread on the path to `node` that holds or refers to the object that `node` waits
  /// on.
  std::optional<NodeIndex> find_awaited_ancestor(NodeIndex node) const {
    const std::vector<NodeIndex>& targets = graph_.get_wait(node).targets;
    std::optional<NodeIndex> ancestor = targets.empty() ? std::nullopt : visits_.at(node).parent;
    while (ancestor && std::ranges::count(targets, *ancestor) == 0) ancestor = visits_.at(*ancestor).parent;
    return ancestor;
  }

 private:
  struct Visit {
    std::optional<NodeIndex> parent;
    size_t depth = 0;
    /// Reached only from a root other than the first, such as an orphaned process.
    bool is_secondary = false;
    /// An exact edge leads to it, so it can be the root cause even if it looks idle.
    bool is_required = false;
  };

  std::vector<NodeIndex> list_successors(NodeIndex node) const {
    std::vector<NodeIndex> successors = graph_.get_wait(node).targets;
    std::ranges::copy(graph_.get_wait(node).suspects, std::back_inserter(successors));
    return successors;
  }

  void visit_successors(NodeIndex node) {
    const Visit visit = visits_.at(node);
    for (const NodeIndex successor : list_successors(node)) {
      const auto [entry, is_new] =
          visits_.try_emplace(successor, Visit{node, visit.depth + 1, visit.is_secondary});
      if (is_new) order_.push_back(successor);
      if (graph_.get_wait(node).is_exact && !graph_.waits_for_leaked_lock(node) &&
          (is_candidate(node) || graph_.get_nodes()[node].history->is_main()))
        entry->second.is_required = true;
    }
  }

  bool is_candidate(NodeIndex node) const {
    return !visits_.at(node).parent || visits_.at(node).is_required || !graph_.is_idle(node);
  }

  /// An edge that leads back toward the root explains nothing.
  bool is_forward_edge(NodeIndex from, NodeIndex to) const {
    const NodeWait& wait = graph_.get_wait(from);
    if (visits_.at(to).depth > visits_.at(from).depth) return true;
    if (std::ranges::count(wait.targets, to) == 0) return graph_.get_nodes()[to].is_anomalous;
    return std::ranges::count(get_path_to(from), to) == 0 &&
           std::ranges::count(graph_.get_wait(to).targets, from) == 0;
  }

  /// Returns the threads from which forward edges lead to a candidate.
  std::set<NodeIndex> find_explained_nodes() const {
    std::map<NodeIndex, std::vector<NodeIndex>> predecessors;
    std::vector<NodeIndex> pending;
    for (const NodeIndex node : order_) {
      for (const NodeIndex successor : list_successors(node)) predecessors[successor].push_back(node);
      if (is_candidate(node)) pending.push_back(node);
    }
    std::set<NodeIndex> explained_nodes;
    while (!pending.empty()) {
      const NodeIndex node = pending.back();
      pending.pop_back();
      for (const NodeIndex predecessor : predecessors[node]) {
        if (explained_nodes.contains(predecessor) || !is_forward_edge(predecessor, node)) continue;
        explained_nodes.insert(predecessor);
        if (!is_candidate(predecessor)) pending.push_back(predecessor);
      }
    }
    return explained_nodes;
  }

  const WaitGraph& graph_;
  std::map<NodeIndex, Visit> visits_;
  std::vector<NodeIndex> order_;
};

WaitPath walk_to_lock_cycle(const WaitGraph& graph, const WaitGraphSearch& search,
                            const std::vector<pid_t>& lock_cycle) {
  std::vector<NodeIndex> members;
  members.reserve(lock_cycle.size());
  for (const pid_t tid : lock_cycle) members.push_back(graph.find_node(tid).value());
  const NodeIndex entry = search.find_first_reached(members).value_or(members.front());
  std::rotate(members.begin(), std::ranges::find(members, entry), members.end());
  WaitPath path{.nodes = search.get_path_to(members.front()), .is_cycle_the_cause = true};
  path.cycle_start = path.nodes.size() - 1;
  path.nodes.insert(path.nodes.end(), members.begin() + 1, members.end());
  return path;
}

/// Whether each thread of the cycle is blocked on an object that the next one holds or refers to.
bool is_mutual_wait(const WaitGraph& graph, const WaitPath& path) {
  for (size_t index = *path.cycle_start; index < path.nodes.size(); ++index) {
    const NodeWait& wait = graph.get_wait(path.nodes[index]);
    const NodeIndex next = path.nodes[index + 1 < path.nodes.size() ? index + 1 : *path.cycle_start];
    if (is_completion_wait(wait.on) || std::ranges::count(wait.targets, next) == 0 ||
        graph.get_nodes()[path.nodes[index]].activity != ThreadActivity::waiting)
      return false;
  }
  return true;
}

}  // namespace

WaitPath walk_wait_graph(const WaitGraph& graph, const std::vector<pid_t>& lock_cycle) {
  const WaitGraphSearch search(graph);
  if (!lock_cycle.empty()) return walk_to_lock_cycle(graph, search, lock_cycle);
  const NodeIndex root_cause = search.find_root_cause();
  WaitPath path{search.get_path_to(root_cause)};
  if (const auto ancestor = search.find_awaited_ancestor(root_cause)) {
    path.cycle_start = static_cast<size_t>(std::ranges::find(path.nodes, *ancestor) - path.nodes.begin());
    path.is_cycle_the_cause = is_mutual_wait(graph, path);
  }
  return path;
}

}  // namespace hangtrap::analysis
