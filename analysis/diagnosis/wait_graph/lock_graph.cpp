#include "analysis/diagnosis/wait_graph/lock_graph.hpp"

namespace hangtrap::analysis {
namespace {

/// An exception from a Python handler of SIGALRM ends the main thread's wait for a Python object.
bool can_alarm_end_wait(const Thread& thread) {
  constexpr WaitKind interruptible_kinds[] = {WaitKind::python_lock, WaitKind::python_rlock,
                                              WaitKind::future};
  const bool is_python_join = thread.lock->kind == WaitKind::join && thread.is_daemon.has_value();
  return thread.peer_wait && thread.peer_wait->kind == WaitKind::event &&
         (is_python_join || std::ranges::count(interruptible_kinds, thread.lock->kind) != 0);
}

}  // namespace

LockGraph::LockGraph(const std::vector<Process>& processes) {
  for (const Process& process : processes) {
    for (const Thread& thread : process.threads) {
      if (thread.state != "Z" && thread.state != "X") threads_[thread.tid] = {&process, &thread};
    }
  }
}

std::optional<pid_t> LockGraph::find_awaited_thread(pid_t waiter) const {
  const Node& node = threads_.at(waiter);
  const auto& lock = node.thread->lock;
  const auto owner = lock ? threads_.find(lock->owner) : threads_.end();
  // After a fork, the owner field of a process-private mutex still holds a thread ID of the parent.
  if (owner == threads_.end() || (owner->second.process != node.process && !lock->shared))
    return std::nullopt;
  return owner->first;
}

bool LockGraph::has_lost_owner(pid_t waiter) const {
  const auto& lock = threads_.at(waiter).thread->lock;
  return lock && lock->owner != 0 && !find_awaited_thread(waiter);
}

std::optional<pid_t> LockGraph::find_untimed_wait_target(pid_t waiter) const {
  const Thread& thread = *threads_.at(waiter).thread;
  // A thread that waits for the GIL wakes periodically to request it, but never gives up.
  const bool is_untimed =
      (thread.lock && thread.lock->kind == WaitKind::gil) || (thread.call && !thread.call->has_timeout);
  return is_untimed ? find_awaited_thread(waiter) : std::nullopt;
}

std::vector<pid_t> LockGraph::find_wait_cycle() const {
  std::vector<pid_t> longest_cycle;
  std::map<pid_t, pid_t> reached_from;
  for (const auto& entry : threads_) {
    std::optional<pid_t> current = entry.first;
    while (current && reached_from.try_emplace(*current, entry.first).second)
      current = find_untimed_wait_target(*current);
    if (!current || reached_from[*current] != entry.first) continue;
    std::vector<pid_t> cycle{*current};
    for (pid_t next = *find_untimed_wait_target(*current); next != *current;
         next = *find_untimed_wait_target(next))
      cycle.push_back(next);
    if (cycle.size() > longest_cycle.size()) longest_cycle = std::move(cycle);
  }
  return longest_cycle;
}

bool LockGraph::is_proven_deadlock() const {
  const std::vector<pid_t> members = find_wait_cycle();
  if (std::ranges::any_of(members, [&](pid_t tid) { return can_alarm_end_wait(*threads_.at(tid).thread); }))
    return false;
  if (members.size() != 1) return !members.empty();
  const Node& only_member = threads_.at(members.front());
  return std::ranges::all_of(threads_, [&](const auto& entry) {
    const bool could_unlock = entry.second.process == only_member.process || only_member.thread->lock->shared;
    return !could_unlock || find_untimed_wait_target(entry.first);
  });
}

}  // namespace hangtrap::analysis
