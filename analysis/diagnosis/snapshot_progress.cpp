#include "analysis/diagnosis/snapshot_progress.hpp"

#include <map>

#include "analysis/diagnosis/healthy_stacks.hpp"
#include "analysis/diagnosis/thread_activity.hpp"

namespace hangtrap::analysis {
namespace {

/// Sampling and occasional signals also wake a thread.
constexpr uint64_t max_spurious_wakeup_count = 6;

std::map<pid_t, const Thread*> index_threads_by_tid(const Sample& sample) {
  std::map<pid_t, const Thread*> threads;
  for (const Process& process : sample.processes) {
    for (const Thread& thread : process.threads) threads[thread.tid] = &thread;
  }
  return threads;
}

/// Returns the threads on the path of the diagnosis, and those that refer to an object that these await.
std::set<pid_t> find_involved_threads(const Snapshot& snapshot) {
  const Diagnosis& diagnosis = snapshot.diagnosis.value();
  std::set<pid_t> path;
  for (const WaitEdge& edge : diagnosis.wait_for) path.insert(edge.from.thread.value_or(0));
  for (const ThreadLocation& location : diagnosis.root_cause_threads) path.insert(location.tid);
  std::set<pid_t> involved_threads = path;
  for (const Process& process : snapshot.get_processes()) {
    for (const Thread& thread : process.threads) {
      if (thread.lock && path.contains(thread.tid))
        involved_threads.insert(thread.lock->referring_threads.begin(), thread.lock->referring_threads.end());
    }
  }
  return involved_threads;
}

}  // namespace

void mark_slow_timer_threads(const Snapshot& earlier, Snapshot& later) {
  const auto first = index_threads_by_tid(earlier.samples.front());
  const auto last = index_threads_by_tid(earlier.samples.back());
  StackHashes earlier_stacks;
  collect_stack_hashes(earlier, earlier_stacks);
  for (Process& process : later.samples.front().processes) {
    for (Thread& thread : process.threads) {
      if (!thread.call || !thread.call->has_timeout || !last.contains(thread.tid)) continue;
      const Thread& before = *last.at(thread.tid);
      const bool was_marked = first.contains(thread.tid) && first.at(thread.tid)->woke_between_snapshots;
      const bool is_same_wait = earlier_stacks.contains(hash_stack(process, thread));
      thread.woke_between_snapshots = before.call && before.call->has_timeout && is_same_wait &&
                                      (was_marked || thread.wakeup_count != before.wakeup_count);
    }
  }
}

bool has_progress_between(const Snapshot& earlier, const Snapshot& later) {
  const Diagnosis& diagnosis = later.diagnosis.value();
  if (diagnosis.kind != HangKind::blocked || diagnosis.root_cause_threads.empty()) return false;
  auto before = index_threads_by_tid(earlier.samples.back());
  std::chrono::nanoseconds cpu_demand{};
  for (const Process& process : later.get_processes()) {
    for (const Thread& thread : process.threads) {
      if (!before.contains(thread.tid) || thread.state == "R") continue;
      cpu_demand += estimate_cpu_demand(*before[thread.tid], thread);
      // Only another thread's or process's work ends a wait that has no timeout.
      const bool is_woken_by_peer =
          thread.tid == diagnosis.root_cause_threads.front().tid && thread.call &&
          !thread.call->has_timeout && thread.call->name != "wait4" &&
          thread.wakeup_count > before[thread.tid]->wakeup_count + max_spurious_wakeup_count;
      if (is_woken_by_peer) return true;
    }
  }
  return cpu_demand > (later.capture_time - earlier.capture_time) * busy_cpu_fraction;
}

std::map<pid_t, Duration> find_pending_timeouts(const Snapshot& snapshot) {
  constexpr Duration max_remaining_time = 24h;
  const Diagnosis& diagnosis = snapshot.diagnosis.value();
  const std::set<pid_t> involved_threads = find_involved_threads(snapshot);
  // Any thread can end a wait that has no known owner.
  const bool is_waker_unknown = !diagnosis.wait_for.empty() &&
                                diagnosis.wait_for.back().on != WaitKind::gpu &&
                                (!diagnosis.wait_for.back().to || diagnosis.wait_for.back().is_inferred);
  // A Python daemon thread is no candidate to end a wait for an object that it does not refer to.
  const auto first = index_threads_by_tid(snapshot.samples.front());
  const auto last_waiter =
      first.find(is_waker_unknown ? diagnosis.wait_for.back().from.thread.value_or(0) : 0);
  const bool is_object_wait = last_waiter != first.end() && last_waiter->second->lock.has_value();
  const auto second =
      index_threads_by_tid(snapshot.samples[std::min<size_t>(1, snapshot.samples.size() - 1)]);
  const auto last = index_threads_by_tid(snapshot.samples.back());
  std::map<pid_t, Duration> timeouts;
  for (const Process& process : snapshot.get_processes()) {
    // The `sleep` of a script's polling loop is much younger than the stall.
    if (process.age && snapshot.no_progress_duration && *process.age < *snapshot.no_progress_duration / 4)
      continue;
    for (const Thread& thread : process.threads) {
      const bool has_woken = thread.woke_between_snapshots || !second.contains(thread.tid) ||
                             !last.contains(thread.tid) ||
                             second.at(thread.tid)->wakeup_count != last.at(thread.tid)->wakeup_count;
      const bool may_be_waker = is_waker_unknown && !(is_object_wait && thread.is_daemon.value_or(false));
      if (thread.call && thread.call->remaining_time && *thread.call->remaining_time <= max_remaining_time &&
          !has_woken && (may_be_waker || involved_threads.contains(thread.tid)))
        timeouts[thread.tid] = *thread.call->remaining_time;
    }
  }
  return timeouts;
}

bool has_involved_timed_wait(const Snapshot& snapshot) {
  const std::set<pid_t> involved_threads = find_involved_threads(snapshot);
  return std::ranges::any_of(find_pending_timeouts(snapshot),
                             [&](const auto& entry) { return involved_threads.contains(entry.first); });
}

std::set<pid_t> find_required_threads(const Snapshot& snapshot) {
  std::set<pid_t> required_threads;
  std::set<pid_t> daemon_threads;
  for (const Process& process : snapshot.get_processes()) {
    for (const Thread& thread : process.threads) {
      if (thread.is_daemon) (*thread.is_daemon ? daemon_threads : required_threads).insert(thread.tid);
    }
  }
  for (const WaitEdge& edge : snapshot.diagnosis.value().wait_for) {
    const std::optional<pid_t> target = edge.to ? edge.to->thread : std::nullopt;
    if (target && !(edge.is_inferred && daemon_threads.contains(*target))) required_threads.insert(*target);
  }
  return required_threads;
}

bool is_root_cause_motionless(const Diagnosis& diagnosis) {
  if (diagnosis.kind == HangKind::deadlock || diagnosis.kind == HangKind::uninterruptible) return true;
  if (diagnosis.kind != HangKind::blocked || diagnosis.has_tag(HangTag::polling) ||
      diagnosis.wait_for.empty())
    return false;
  // Any thread of a process can use its descriptors and send it a signal.
  const WaitKind kind = diagnosis.wait_for.back().on;
  return kind != WaitKind::pipe && kind != WaitKind::socket && kind != WaitKind::unknown &&
         kind != WaitKind::gpu;
}

}  // namespace hangtrap::analysis
