#pragma once

#include "analysis/diagnosis/root_cause_ranking.hpp"

namespace hangtrap::analysis {

/// The index of a thread in the list of candidates.
using NodeIndex = size_t;

/// What one thread waits for.
struct NodeWait {
  WaitKind on = WaitKind::unknown;
  /// The wait can be ended only by one of `targets`, which are its owner, child or kernel.
  bool is_exact = false;
  /// The threads that hold or refer to the awaited object.
  std::vector<NodeIndex> targets;
  /// Threads that may be awaited, although nothing connects them to the object.
  std::vector<NodeIndex> suspects;
};

/// The wait-for graph of a snapshot's threads. Its arguments must outlive it.
class WaitGraph {
 public:
  WaitGraph(const std::vector<RootCauseCandidate>& nodes, const LockGraph& locks);

  const std::vector<RootCauseCandidate>& get_nodes() const { return nodes_; }
  std::optional<NodeIndex> find_node(pid_t tid) const;
  /// The main threads of the processes whose parent was not captured, in the order of the snapshot.
  const std::vector<NodeIndex>& get_roots() const { return roots_; }
  /// Whether `descendant` is `ancestor` itself or one of its descendants.
  bool is_in_process_tree(pid_t descendant, pid_t ancestor) const;

  const NodeWait& get_wait(NodeIndex node) const;
  /// Whether the thread only waits for work, as far as it shows by itself.
  bool is_idle(NodeIndex node) const;
  /// Whether `node` waits for a lock whose owner has gone back to waiting for work without releasing it.
  bool waits_for_leaked_lock(NodeIndex node) const;

 private:
  NodeWait build_wait(NodeIndex node) const;
  std::optional<NodeIndex> find_owner(NodeIndex node) const;
  std::vector<NodeIndex> find_peers(NodeIndex node) const;
  std::vector<NodeIndex> find_team_members(NodeIndex node) const;
  std::vector<NodeIndex> find_runtime_workers(NodeIndex node) const;
  std::vector<NodeIndex> find_suspects(NodeIndex node) const;
  bool is_suspect_child(const RootCauseCandidate& waiter, const RootCauseCandidate& child) const;
  template <class Predicate>
  std::vector<NodeIndex> filter_sibling_threads(NodeIndex node, Predicate predicate) const;

  const std::vector<RootCauseCandidate>& nodes_;
  const LockGraph& locks_;
  std::map<pid_t, NodeIndex> nodes_by_tid_;
  /// The main thread comes first.
  std::map<pid_t, std::vector<NodeIndex>> nodes_by_process_;
  std::vector<NodeIndex> roots_;
  /// Built on demand, since a walk reaches few threads.
  mutable std::map<NodeIndex, NodeWait> waits_;
};

/// A thread in such a wait asks nothing of its target but to finish.
bool is_completion_wait(WaitKind kind);

/// Whether the thread waits in Python's asyncio event loop.
bool is_in_event_loop(const RootCauseCandidate& candidate);

}  // namespace hangtrap::analysis
