#include "analysis/diagnosis/wait_graph/wait_edges.hpp"

#include "analysis/diagnosis/healthy_stacks.hpp"
#include "analysis/diagnosis/thread_location.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_possible_target_count = 3;
/// The other workers of a pool make progress for a while after one has died.
constexpr Duration max_progress_after_child_death = 1h;

WaitEdge make_thread_edge(const WaitGraph& graph, NodeIndex from, std::optional<NodeIndex> to) {
  const RootCauseCandidate& waiter = graph.get_nodes()[from];
  const NodeWait& wait = graph.get_wait(from);
  const auto& lock = waiter.get_thread().lock;
  WaitEdge edge{.from = {waiter.get_thread().tid},
                .on = wait.on,
                .name = lock && lock->kind == wait.on ? lock->name : ProgramText(),
                .location = get_source_location(get_relevant_stack(waiter))};
  if (to) {
    const RootCauseCandidate& target = graph.get_nodes()[*to];
    const bool is_other_process = target.get_process().pid != waiter.get_process().pid;
    edge.to = {target.get_thread().tid,
               is_other_process ? std::optional(target.get_process().pid) : std::nullopt};
    edge.is_inferred = !wait.is_exact && (!is_other_process || wait.targets != std::vector{*to});
  } else if (lock && lock->owner != 0 && lock->kind == wait.on) {
    edge.to = {lock->owner};
  }
  return edge;
}

bool is_waiting(const RootCauseCandidate& candidate) {
  return candidate.activity == ThreadActivity::waiting || candidate.activity == ThreadActivity::polling;
}

/// A runtime's thread that is blocked in another GPU library, such as ROCr's event loop in a handler of HIP,
/// is not waiting for work.
bool spans_gpu_libraries(const Stack& stack) {
  const auto innermost = std::ranges::find(stack, CodeLayer::gpu, &ClassifiedFrame::layer);
  return std::any_of(innermost, stack.end(), [&](const ClassifiedFrame& stack_frame) {
    return stack_frame.layer == CodeLayer::gpu && stack_frame.module != innermost->module;
  });
}

}  // namespace

std::vector<WaitEdge> list_wait_edges(const WaitGraph& graph, const WaitPath& path,
                                      const std::vector<ClassifiedTask>& tasks) {
  std::vector<WaitEdge> edges;
  for (size_t index = 0; index + 1 < path.nodes.size(); ++index)
    edges.push_back(make_thread_edge(graph, path.nodes[index], path.nodes[index + 1]));
  const NodeIndex last = path.nodes.back();
  WaitEdge last_edge = make_thread_edge(
      graph, last, path.cycle_start ? std::optional(path.nodes[*path.cycle_start]) : std::nullopt);
  for (const ClassifiedTask& task : tasks) {
    const WaitNode node{.thread = last_edge.from.thread, .task = task.task->name};
    edges.push_back(
        {.from = last_edge.from, .to = node, .on = WaitKind::task, .location = last_edge.location});
    last_edge = {.from = node, .on = WaitKind::future, .location = get_source_location(task.stack)};
  }
  if (is_waiting(graph.get_nodes()[last]) || last_edge.on != WaitKind::unknown)
    edges.push_back(std::move(last_edge));
  if (!path.cycle_start && graph.waits_for_leaked_lock(last))
    edges.push_back(make_thread_edge(graph, graph.get_wait(last).targets.front(), std::nullopt));
  return edges;
}

std::vector<NodeIndex> list_possible_targets(const WaitGraph& graph, const WaitPath& path) {
  const RootCauseCandidate& waiter = graph.get_nodes()[path.nodes.back()];
  const Thread& thread = waiter.get_thread();
  const WaitKind kind = graph.get_wait(path.nodes.back()).on;
  if (path.is_cycle_the_cause || (thread.lock && thread.lock->owner != 0 && kind != WaitKind::unknown) ||
      (!thread.lock && thread.peer_wait && thread.peer_wait->processes.empty()) ||
      waiter.activity == ThreadActivity::uninterruptible || waiter.activity == ThreadActivity::stopped)
    return {};
  std::vector<NodeIndex> targets;
  StackHashes listed_stacks;
  for (NodeIndex node = 0; node < graph.get_nodes().size(); ++node) {
    const RootCauseCandidate& other = graph.get_nodes()[node];
    // Only a runtime's own threads can end a wait for the GPU.
    const bool is_possible = kind == WaitKind::gpu
                                 ? other.idle_rule == nullptr && !has_program_frame(other.get_stack()) &&
                                       find_called_layer(other.get_stack()) == CodeLayer::gpu &&
                                       (!is_waiting(other) || spans_gpu_libraries(other.get_stack()))
                                 : !graph.is_idle(node);
    if (is_possible && std::ranges::count(path.nodes, node) == 0 &&
        graph.is_in_process_tree(other.get_process().pid, waiter.get_process().pid) &&
        listed_stacks.insert(hash_stack(other.get_process(), other.get_thread())).second)
      targets.push_back(node);
  }
  std::stable_partition(targets.begin(), targets.end(), [&](NodeIndex node) {
    return !graph.get_nodes()[node].get_thread().is_seen_in_healthy_run;
  });
  targets.resize(std::min(targets.size(), max_possible_target_count));
  return targets;
}

std::optional<DeadChild> cut_path_at_dead_child(const WaitGraph& graph, const Snapshot& snapshot,
                                                WaitPath& path) {
  const auto is_recent = [&](const DeadChild& child) {
    return child.time_since_exit.value_or(0s) <=
           snapshot.no_progress_duration.value_or(0s) + max_progress_after_child_death;
  };
  const RootCauseCandidate& root_cause = graph.get_nodes()[path.nodes.back()];
  for (size_t index = 0; index < path.nodes.size(); ++index) {
    const RootCauseCandidate& waiter = graph.get_nodes()[path.nodes[index]];
    const Thread& thread = waiter.get_thread();
    // A wait that leads to an anomalous thread has a better explanation, and one within the process cannot
    // have been for the child.
    const bool may_await_child =
        thread.peer_wait || !thread.lock || thread.lock->shared || waiter.activity == ThreadActivity::polling;
    if (graph.get_wait(path.nodes[index]).is_exact || !is_waiting(waiter) || !may_await_child ||
        (root_cause.is_anomalous && !root_cause.get_thread().lock.value_or(LockWait{}).shared))
      continue;
    const auto child = std::ranges::find_if(snapshot.dead_children, [&](const DeadChild& dead_child) {
      return dead_child.parent == waiter.get_process().pid && is_recent(dead_child);
    });
    if (child == snapshot.dead_children.end()) continue;
    path.nodes.resize(index + 1);
    path = {std::move(path.nodes)};
    return *child;
  }
  return std::nullopt;
}

}  // namespace hangtrap::analysis
