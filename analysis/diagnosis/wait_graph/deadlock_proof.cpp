#include "analysis/diagnosis/wait_graph/deadlock_proof.hpp"

#include <set>

namespace hangtrap::analysis {
namespace {

bool is_wait_unchanged(const ThreadHistory& history) {
  const Thread& first = history.get_thread();
  const Thread& last = *history.samples.back().thread;
  if (history.is_transient) return false;
  // Only the first sample identifies every kind of object.
  if (!last.lock) return last.state == "S" && !history.has_woken();
  return last.lock->owner == first.lock->owner && last.lock->address == first.lock->address;
}

bool has_only_internal_wakers(const Process& process, const Thread& thread, const std::set<pid_t>& pids) {
  if (const auto& wait = thread.peer_wait) {
    if (wait->has_external_peer ||
        !std::ranges::all_of(wait->processes, [&](pid_t pid) { return pids.contains(pid); }))
      return false;
    // A shell handles many signals, but waits for its child regardless.
    return wait->kind == WaitKind::child || !process.handles_wakeup_signal;
  }
  return thread.lock && !process.handles_wakeup_signal &&
         (!thread.lock->shared || thread.lock->owner != 0 || thread.lock->kind == WaitKind::future);
}

/// The call and the wakeup count of a sleeping thread.
using SleepState = std::pair<std::string, uint64_t>;

/// Returns the state of each live thread, or nullopt if one of them is not asleep.
std::optional<std::map<pid_t, SleepState>> get_sleep_states(const Sample& sample, bool with_wakeup_counts) {
  std::map<pid_t, SleepState> states;
  for (const Process& process : sample.processes) {
    for (const Thread& thread : process.threads) {
      if (thread.state == "Z") continue;
      if (thread.state != "S" || !thread.call || thread.call->has_timeout) return std::nullopt;
      states[thread.tid] = {format_call(*thread.call), with_wakeup_counts ? thread.wakeup_count : 0};
    }
  }
  return states;
}

}  // namespace

std::vector<pid_t> find_persistent_cycle(const std::vector<ThreadHistory>& histories,
                                         const LockGraph& locks) {
  std::vector<pid_t> cycle = locks.find_wait_cycle();
  const std::set<pid_t> members(cycle.begin(), cycle.end());
  const bool is_persistent = std::ranges::all_of(histories, [&](const ThreadHistory& history) {
    return !members.contains(history.get_thread().tid) || is_wait_unchanged(history);
  });
  return is_persistent ? cycle : std::vector<pid_t>();
}

bool are_all_threads_deadlocked(const Snapshot& snapshot) {
  if (snapshot.samples.size() < 3 || !snapshot.nodes.empty() || snapshot.get_processes().empty())
    return false;
  // If no thread was scheduled between two samples, there was a moment at which all of them slept. The first
  // sample, which identifies the awaited objects, can itself wake a thread to read its registers.
  const auto states = get_sleep_states(snapshot.samples[1], true);
  if (!states || states != get_sleep_states(snapshot.samples.back(), true) ||
      get_sleep_states(snapshot.samples[0], false) != get_sleep_states(snapshot.samples[1], false))
    return false;
  std::set<pid_t> pids;
  for (const Process& process : snapshot.get_processes()) pids.insert(process.pid);
  const bool has_unread_process =
      std::ranges::any_of(snapshot.missing_evidence, [](const MissingEvidence& entry) {
        return entry.item == "some processes" || entry.reason.starts_with("reading /proc timed out");
      });
  return !has_unread_process && std::ranges::all_of(snapshot.get_processes(), [&](const Process& process) {
    return std::ranges::all_of(process.threads, [&](const Thread& thread) {
      return thread.state == "Z" || has_only_internal_wakers(process, thread, pids);
    });
  });
}

}  // namespace hangtrap::analysis
