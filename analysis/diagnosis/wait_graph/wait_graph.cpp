#include "analysis/diagnosis/wait_graph/wait_graph.hpp"

#include "analysis/regex.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_suspect_count = 64;

bool has_frame_in_file(const Stack& stack, std::string_view file_suffix) {
  return std::ranges::any_of(
      stack, [&](const ClassifiedFrame& item) { return item.frame->file.ends_with(file_suffix); });
}

bool is_python_frame(const ClassifiedFrame& item) {
  return item.frame->origin == FrameOrigin::python;
}

/// Whether the thread waits for a message, or for its turn to read one.
bool is_waiting_for_input(const Thread& thread) {
  const bool is_writing =
      thread.call && (thread.call->name.starts_with("write") || thread.call->name.starts_with("send"));
  return thread.peer_wait && !is_writing && thread.peer_wait->kind != WaitKind::child &&
         thread.peer_wait->kind != WaitKind::event && thread.peer_wait->kind != WaitKind::file_lock;
}

/// A thread that runs bytecode releases the GIL every few milliseconds.
bool holds_gil_permanently(const ThreadHistory& history) {
  return std::ranges::all_of(history.samples, [](const ThreadSample& sample) {
    return sample.thread->holds_gil && (sample.stack.empty() || !is_python_frame(sample.stack.front()));
  });
}

bool is_at_team_barrier(const RootCauseCandidate& candidate) {
  static const Regex lock_function("omp_set_(nest_)?lock|GOMP_critical|__kmpc_critical");
  const Stack& stack = candidate.get_stack();
  const auto& lock = candidate.get_thread().lock;
  return find_called_layer(stack) == CodeLayer::parallel &&
         (!lock || (lock->owner == 0 && lock->kind != WaitKind::openmp_lock)) &&
         std::none_of(stack.begin(), find_innermost_program_frame(stack), [](const ClassifiedFrame& item) {
           return lock_function.is_found_in(item.frame->function);
         });
}

/// Whether a runtime of `layer` has called the program's code on this thread: a parallel region, a callback,
/// or a kernel on a CPU device.
bool is_called_from_layer(const Stack& stack, CodeLayer layer) {
  return std::ranges::count(find_innermost_program_frame(stack), stack.end(), layer,
                            &ClassifiedFrame::layer) != 0;
}

/// A kernel for a CPU device can lack unwind tables, and the runtime's frames below it are then lost.
bool is_in_cpu_kernel(const Stack& stack) {
  const auto frame = find_innermost_program_frame(stack);
  return frame != stack.end() && (frame->frame->function.starts_with("_pocl_kernel_") ||
                                  (frame->module.empty() && !is_python_frame(*frame)));
}

WaitKind get_wait_kind(const RootCauseCandidate& candidate) {
  const Thread& thread = candidate.get_thread();
  if (thread.lock && thread.lock->kind != WaitKind::unknown && thread.lock->kind != WaitKind::gil)
    return thread.lock->kind;
  return thread.peer_wait ? thread.peer_wait->kind : WaitKind::unknown;
}

}  // namespace

bool is_completion_wait(WaitKind kind) {
  return kind == WaitKind::join || kind == WaitKind::child || kind == WaitKind::barrier ||
         kind == WaitKind::future || kind == WaitKind::gpu;
}

bool is_in_event_loop(const RootCauseCandidate& candidate) {
  const Stack& stack = candidate.get_stack();
  const Stack library_frames(stack.begin(), find_innermost_program_frame(stack));
  return has_frame_in_file(library_frames, "asyncio/base_events.py") &&
         has_frame_in_file(library_frames, "selectors.py");
}

WaitGraph::WaitGraph(const std::vector<RootCauseCandidate>& nodes, const LockGraph& locks)
    : nodes_(nodes), locks_(locks) {
  for (NodeIndex node = 0; node < nodes.size(); ++node) {
    nodes_by_tid_[nodes[node].get_thread().tid] = node;
    std::vector<NodeIndex>& process_nodes = nodes_by_process_[nodes[node].get_process().pid];
    process_nodes.insert(nodes[node].history->is_main() ? process_nodes.begin() : process_nodes.end(), node);
  }
  for (const auto& entry : nodes_by_process_) {
    if (!nodes_by_process_.contains(nodes[entry.second.front()].get_process().parent))
      roots_.push_back(entry.second.front());
  }
  std::ranges::sort(roots_, {}, [&](NodeIndex node) { return nodes[node].history; });
}

std::optional<NodeIndex> WaitGraph::find_node(pid_t tid) const {
  const auto found = nodes_by_tid_.find(tid);
  return found != nodes_by_tid_.end() ? std::optional(found->second) : std::nullopt;
}

bool WaitGraph::is_in_process_tree(pid_t descendant, pid_t ancestor) const {
  // Process ids that were reused during the capture can form a loop.
  for (size_t depth = 0; descendant != ancestor && depth < nodes_by_process_.size(); ++depth) {
    if (!nodes_by_process_.contains(descendant)) return false;
    descendant = nodes_[nodes_by_process_.at(descendant).front()].get_process().parent;
  }
  return descendant == ancestor;
}

const NodeWait& WaitGraph::get_wait(NodeIndex node) const {
  const auto [entry, is_new] = waits_.try_emplace(node);
  if (is_new) entry->second = build_wait(node);
  return entry->second;
}

bool WaitGraph::is_idle(NodeIndex node) const {
  const RootCauseCandidate& candidate = nodes_[node];
  const Thread& thread = candidate.get_thread();
  const Stack& stack = candidate.get_stack();
  if (candidate.idle_rule != nullptr || candidate.history->is_transient) return true;
  if (candidate.is_anomalous || candidate.activity == ThreadActivity::computing || stack.empty())
    return false;
  if (!has_program_frame(stack)) return true;
  if (candidate.activity == ThreadActivity::polling && thread.is_seen_in_healthy_run) return true;
  const bool is_framework_worker =
      std::ranges::any_of(stack, is_python_frame) && find_innermost_script_frame(stack) == stack.end();
  const WaitKind kind = get_wait_kind(candidate);
  const bool waits_for_work =
      is_waiting_for_input(thread) || kind == WaitKind::queue ||
      (!candidate.history->is_main() && (kind == WaitKind::condition || kind == WaitKind::semaphore));
  return waits_for_work && (candidate.is_in_pool || is_framework_worker);
}

bool WaitGraph::waits_for_leaked_lock(NodeIndex node) const {
  const NodeWait& wait = get_wait(node);
  return wait.is_exact && !is_completion_wait(wait.on) && nodes_[wait.targets.front()].is_in_pool &&
         is_idle(wait.targets.front());
}

template <class Predicate>
std::vector<NodeIndex> WaitGraph::filter_sibling_threads(NodeIndex node, Predicate predicate) const {
  std::vector<NodeIndex> siblings;
  for (const NodeIndex other : nodes_by_process_.at(nodes_[node].get_process().pid)) {
    if (other != node && predicate(nodes_[other])) siblings.push_back(other);
  }
  return siblings;
}

std::optional<NodeIndex> WaitGraph::find_owner(NodeIndex node) const {
  const Thread& thread = nodes_[node].get_thread();
  const std::optional<pid_t> owner_tid = locks_.find_awaited_thread(thread.tid);
  const std::optional<NodeIndex> owner = owner_tid ? find_node(*owner_tid) : std::nullopt;
  if (!owner || owner == node) return std::nullopt;
  return thread.lock->kind != WaitKind::gil || holds_gil_permanently(*nodes_[*owner].history) ? owner
                                                                                              : std::nullopt;
}

std::vector<NodeIndex> WaitGraph::find_peers(NodeIndex node) const {
  std::vector<NodeIndex> peers;
  const auto& peer_wait = nodes_[node].get_thread().peer_wait;
  if (!peer_wait) return peers;
  for (const pid_t pid : peer_wait->processes) {
    if (pid == nodes_[node].get_process().pid || !nodes_by_process_.contains(pid)) continue;
    if (const NodeIndex peer = nodes_by_process_.at(pid).front(); !nodes_[peer].history->is_transient)
      peers.push_back(peer);
  }
  return peers;
}

std::vector<NodeIndex> WaitGraph::find_team_members(NodeIndex node) const {
  return filter_sibling_threads(node, [](const RootCauseCandidate& other) {
    return is_called_from_layer(other.get_stack(), CodeLayer::parallel) && !is_at_team_barrier(other);
  });
}

std::vector<NodeIndex> WaitGraph::find_runtime_workers(NodeIndex node) const {
  if (is_called_from_layer(nodes_[node].get_stack(), CodeLayer::gpu)) return {};
  return filter_sibling_threads(node, [](const RootCauseCandidate& other) {
    return other.idle_rule == nullptr &&
           (is_called_from_layer(other.get_stack(), CodeLayer::gpu) || is_in_cpu_kernel(other.get_stack()));
  });
}

/// A parent can wait for a child through a helper thread, a signal or a polling loop.
bool WaitGraph::is_suspect_child(const RootCauseCandidate& waiter, const RootCauseCandidate& child) const {
  const Thread& thread = waiter.get_thread();
  if (get_wait_kind(waiter) == WaitKind::child) return false;
  const bool is_shared_wait = thread.lock && thread.lock->shared;
  const bool may_wait_for_child =
      is_shared_wait || !thread.lock || waiter.activity == ThreadActivity::polling;
  if (is_waiting_for_input(child.get_thread()) && child.get_thread().peer_wait->has_external_peer)
    return is_shared_wait;
  return may_wait_for_child ||
         (child.activity != ThreadActivity::polling && !is_waiting_for_input(child.get_thread()));
}

std::vector<NodeIndex> WaitGraph::find_suspects(NodeIndex node) const {
  const RootCauseCandidate& waiter = nodes_[node];
  const pid_t pid = waiter.get_process().pid;
  const bool awaits_executor = is_in_event_loop(waiter) || get_wait_kind(waiter) == WaitKind::future;
  const auto is_suspect = [&](const RootCauseCandidate& other) {
    if (other.is_anomalous)
      return (!waiter.is_anomalous || other.weight > waiter.weight) &&
             is_in_process_tree(other.get_process().pid, pid);
    if (waiter.is_anomalous || other.idle_rule != nullptr || other.history->is_transient) return false;
    if (other.get_process().pid != pid)
      return other.history->is_main() && other.get_process().parent == pid && is_suspect_child(waiter, other);
    // If passing runs wait here too, the cause is a thread that is blocked where it never was in those runs.
    const bool is_new_wait = waiter.get_thread().is_seen_in_healthy_run &&
                             !other.get_thread().is_seen_in_healthy_run &&
                             other.activity == ThreadActivity::waiting;
    return is_new_wait || other.is_pool_outlier ||
           (awaits_executor && has_frame_in_file(other.get_stack(), "concurrent/futures/thread.py"));
  };
  std::vector<NodeIndex> suspects;
  for (NodeIndex other = 0; other < nodes_.size() && suspects.size() < max_suspect_count; ++other) {
    if (other != node && is_suspect(nodes_[other])) suspects.push_back(other);
  }
  return suspects;
}

NodeWait WaitGraph::build_wait(NodeIndex node) const {
  const RootCauseCandidate& candidate = nodes_[node];
  const Thread& thread = candidate.get_thread();
  if (candidate.activity == ThreadActivity::uninterruptible || candidate.activity == ThreadActivity::stopped)
    return {};
  if (const auto owner = find_owner(node)) return {thread.lock->kind, true, {*owner}};
  NodeWait wait{get_wait_kind(candidate), false, find_peers(node)};
  if (locks_.has_lost_owner(thread.tid)) return wait;
  if (wait.on == WaitKind::child && !wait.targets.empty()) return {wait.on, true, wait.targets};

  const std::optional<CodeLayer> layer = find_called_layer(candidate.get_stack());
  if (layer == CodeLayer::gpu) {
    wait = {WaitKind::gpu, false, find_runtime_workers(node)};
    wait.is_exact = !wait.targets.empty();
  } else if (is_at_team_barrier(candidate)) {
    wait = {WaitKind::barrier, false, find_team_members(node)};
    wait.is_exact = !wait.targets.empty();
  } else if (layer == CodeLayer::parallel && wait.on == WaitKind::unknown) {
    wait.on = WaitKind::openmp_lock;
  }
  if (wait.is_exact) return wait;
  for (size_t index = 0;
       thread.lock && layer != CodeLayer::gpu && index < thread.lock->referring_threads.size(); ++index) {
    const auto target = find_node(thread.lock->referring_threads[index]);
    if (!target) continue;
    const auto& other_lock = nodes_[*target].get_thread().lock;
    if (!other_lock || other_lock->address != thread.lock->address) wait.targets.push_back(*target);
  }
  if (!is_idle(node) || candidate.history->is_main()) wait.suspects = find_suspects(node);
  return wait;
}

}  // namespace hangtrap::analysis
