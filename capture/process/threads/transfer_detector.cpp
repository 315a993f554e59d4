#include "capture/process/threads/transfer_detector.hpp"

#include <climits>
#include <set>
#include <thread>

#include "capture/process/threads/blocking_calls.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr Duration transfer_state_lifetime = 2s;
/// Longer than the largest call takes, so that repeated snapshots cannot starve a thread.
constexpr Duration pause_after_restart = 60s;
constexpr Duration short_observation_time = 20ms;
/// For a thread that has made large calls before, or spends little time in user mode.
constexpr Duration long_observation_time = 300ms;
/// The kernel samples user and system time at its ticks; until a tick hits the thread, all of its time counts
/// as user time.
constexpr Duration min_reliable_cpu_time = 100ms;

/// A thread's I/O counters, which exclude socket calls.
struct ThreadIoCounters {
  uint64_t bytes = 0;
  uint64_t call_count = 0;
  uint64_t sleep_count = 0;
  std::chrono::nanoseconds cpu_time{};
  std::chrono::nanoseconds user_time{};

  bool is_large_since(const ThreadIoCounters& earlier) const {
    return bytes - earlier.bytes > (call_count - earlier.call_count) * PIPE_BUF;
  }
  bool has_made_large_calls() const { return bytes > 1 * os::MiB && is_large_since({}); }
  bool may_run_mostly_in_kernel() const {
    return user_time * 10 < cpu_time || user_time < min_reliable_cpu_time;
  }
};

std::string read_task_entry(pid_t process, pid_t thread, const char* name) {
  return os::read_proc_entry(process, "task/" + std::to_string(thread) + '/' + name);
}

ThreadIoCounters read_thread_io_counters(pid_t process, pid_t thread) {
  const std::string text =
      read_task_entry(process, thread, "io") + read_task_entry(process, thread, "status");
  const auto count = [&](std::string_view key) {
    return os::parse_field_integer<uint64_t>(text, key).value_or(0);
  };
  const os::TaskStat stat = os::parse_stat(read_task_entry(process, thread, "stat")).value_or(os::TaskStat{});
  return {count("rchar") + count("wchar"), count("syscr") + count("syscw"), count("voluntary_ctxt_switches"),
          stat.cpu_time, stat.cpu_time - stat.system_time};
}

/// Returns whether a thread that was not seen to leave the kernel during a long observation is likely to be
/// in one large call.
bool may_be_in_one_call(const ThreadIoCounters& before, const ThreadIoCounters& current) {
  const auto cpu_time_used = current.cpu_time - before.cpu_time;
  // A thread that spins in a driver does not sleep. On a loaded machine, a thread may not have had enough CPU
  // time to finish a call.
  if (cpu_time_used >= long_observation_time / 3) return current.sleep_count != before.sleep_count;
  return current.user_time == 0s ||
         (current.has_made_large_calls() && (current.may_run_mostly_in_kernel() || cpu_time_used == 0s));
}

std::set<pid_t> find_transferring_threads(pid_t process, const std::vector<pid_t>& threads) {
  const Clock::time_point start = Clock::now();
  std::map<pid_t, ThreadIoCounters> observed;
  for (const pid_t thread : threads) observed[thread] = read_thread_io_counters(process, thread);
  std::set<pid_t> busy;
  std::set<pid_t> seen_waiting;
  while (!observed.empty()) {
    std::this_thread::sleep_for(1ms);
    std::erase_if(observed, [&](const auto& entry) {
      const auto blocked = os::parse_syscall(read_task_entry(process, entry.first, "syscall"));
      const ThreadIoCounters& before = entry.second;
      const ThreadIoCounters current = read_thread_io_counters(process, entry.first);
      if (blocked && blocked->call) seen_waiting.insert(entry.first);
      const bool is_unexplained =
          current.user_time == before.user_time && !seen_waiting.contains(entry.first);
      const bool needs_long_observation =
          before.has_made_large_calls() || (is_unexplained && current.may_run_mostly_in_kernel());
      const bool is_observation_over =
          get_time_since(start) > (needs_long_observation ? long_observation_time : short_observation_time);
      const bool is_busy = (blocked && blocked->call && is_large_transfer(*blocked->call)) ||
                           current.is_large_since(before) ||
                           (is_observation_over && is_unexplained && may_be_in_one_call(before, current));
      if (is_busy) busy.insert(entry.first);
      return is_busy || is_observation_over;
    });
  }
  return busy;
}

}  // namespace

void TransferDetector::record_restarts(const std::vector<RawThread>& stopped) {
  for (const RawThread& thread : stopped) {
    if (thread.was_restarted) cache_[thread.tid] = {true, make_deadline(pause_after_restart)};
  }
}

void TransferDetector::exclude_transferring_threads(pid_t process, std::vector<RawThread>& to_stop,
                                                    std::vector<RawThread>& others) {
  std::erase_if(cache_, [](const auto& entry) { return Clock::now() > entry.second.expiry_time; });
  for (const RawThread& thread : others) {
    if (thread.call && is_large_transfer(*thread.call))
      cache_[thread.tid] = {true, make_deadline(transfer_state_lifetime)};
  }
  std::vector<pid_t> candidates;
  for (const RawThread& thread : to_stop) {
    const bool may_work_in_kernel =
        thread.system_time * 100 > thread.cpu_time || thread.cpu_time < min_reliable_cpu_time;
    if (thread.is_running && may_work_in_kernel && !cache_.contains(thread.tid))
      candidates.push_back(thread.tid);
  }
  if (!candidates.empty()) {
    const auto busy = os::run_with_timeout(2 * long_observation_time, [process, candidates] {
      return find_transferring_threads(process, candidates);
    });
    for (const pid_t thread : candidates)
      cache_[thread] = {!busy || busy->contains(thread), make_deadline(transfer_state_lifetime)};
  }
  std::erase_if(to_stop, [&](const RawThread& thread) {
    if (!cache_.contains(thread.tid) || !cache_[thread.tid].busy) return false;
    RawThread& excluded = others.emplace_back(thread);
    excluded.capture_error = ThreadCaptureError::transferring_data;
    excluded.is_transferring = true;
    return true;
  });
}

}  // namespace hangtrap::capture
