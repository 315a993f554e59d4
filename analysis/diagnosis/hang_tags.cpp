#include "analysis/diagnosis/hang_tags.hpp"

#include "analysis/redaction/public_code.hpp"

namespace hangtrap::analysis {
namespace {

/// Whether the parent of `child` has threads or a GPU runtime, or was not captured.
bool may_have_unsafe_parent(const Snapshot& snapshot, const Process& child) {
  const auto parent = std::ranges::find(snapshot.get_processes(), child.parent, &Process::pid);
  return parent == snapshot.get_processes().end() || parent->threads.size() > 1 ||
         std::ranges::any_of(child.modules, is_gpu_library, &Module::path);
}

bool is_blocked_by_fork(const Snapshot& snapshot, const RootCauseCandidate& candidate,
                        const LockGraph& locks) {
  const Thread& thread = candidate.get_thread();
  const Process& process = candidate.get_process();
  if (!process.forked_without_exec) return false;
  if (locks.has_lost_owner(thread.tid)) return true;
  // A wait for a message or an event is no sign of a lock that the fork copied.
  constexpr WaitKind lock_kinds[] = {WaitKind::mutex,       WaitKind::rwlock,       WaitKind::once,
                                     WaitKind::python_lock, WaitKind::python_rlock, WaitKind::unknown};
  const bool waits_for_copied_lock = thread.lock && !thread.lock->shared && thread.lock->owner == 0 &&
                                     thread.lock->referring_threads.empty() &&
                                     std::ranges::count(lock_kinds, thread.lock->kind) != 0;
  return (waits_for_copied_lock || find_called_layer(candidate.get_stack())) &&
         may_have_unsafe_parent(snapshot, process);
}

/// A wait for a pipe, socket or file lock whose other end is outside the run.
bool has_external_peer(const RootCauseCandidate& candidate) {
  const auto& wait = candidate.get_thread().peer_wait;
  return wait && wait->has_external_peer && wait->kind != WaitKind::child &&
         wait->kind != WaitKind::unknown && !find_called_layer(candidate.get_stack());
}

}  // namespace

std::vector<HangTag> collect_hang_tags(const Snapshot& snapshot, const WaitGraph& graph,
                                       const LockGraph& locks, const WaitPath& path) {
  const std::vector<NodeIndex> root_causes = path.get_root_causes();
  const auto any_root_cause = [&](auto predicate) {
    return std::ranges::any_of(root_causes,
                               [&](NodeIndex node) { return predicate(graph.get_nodes()[node]); });
  };
  const auto has_activity = [&](ThreadActivity activity) {
    return any_root_cause(
        [&](const RootCauseCandidate& candidate) { return candidate.activity == activity; });
  };
  const auto any_stack = [&](auto predicate) {
    return std::ranges::any_of(
        path.nodes, [&](NodeIndex node) { return predicate(graph.get_nodes()[node].get_stack()); });
  };
  const auto holds_gpu = [](const Process& process) { return !process.gpu_files.empty(); };
  const std::pair<HangTag, bool> tag_conditions[] = {
      {HangTag::unkillable, !snapshot.unkillable_pids.empty() ||
                                std::ranges::any_of(snapshot.get_processes(), &Process::kill_pending)},
      {HangTag::at_exit, any_stack(is_at_exit)},
      {HangTag::in_loader, any_stack(is_in_loader)},
      {HangTag::after_fork, any_root_cause([&](const RootCauseCandidate& candidate) {
         return is_blocked_by_fork(snapshot, candidate, locks);
       })},
      {HangTag::drill, snapshot.drill},
      {HangTag::stopped, has_activity(ThreadActivity::stopped)},
      {HangTag::polling, has_activity(ThreadActivity::polling)},
      {HangTag::holds_gpu, std::ranges::any_of(snapshot.get_processes(), holds_gpu)},
      {HangTag::external_wait, any_root_cause(has_external_peer)}};
  std::vector<HangTag> tags;
  for (const auto& [tag, applies] : tag_conditions) {
    if (applies) tags.push_back(tag);
  }
  return tags;
}

}  // namespace hangtrap::analysis
