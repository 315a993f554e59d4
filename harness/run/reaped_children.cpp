#include "harness/run/reaped_children.hpp"

#include <unistd.h>

#include <csignal>
#include <map>

#include "os/concurrency/abandonable_work.hpp"
#include "os/process/procfs.hpp"
#include "os/process/signals.hpp"
#include "probes/library_log.hpp"

namespace hangtrap::harness {
namespace {

/// The longest timer tick, by which CLOCK_MONOTONIC_COARSE can lag behind Clock.
constexpr Duration coarse_clock_lag = 10ms;

/// Maps each process and zombie of `snapshot` to its id in its own PID namespace, which the hook logs.
std::map<pid_t, pid_t> read_namespace_pids(const Snapshot& snapshot) {
  std::map<pid_t, pid_t> pids;
  for (const Process& process : snapshot.get_processes()) pids[process.pid] = process.pid;
  for (const DeadChild& child : snapshot.dead_children) pids[child.pid] = child.pid;
  const auto translate_pids = [pids] {
    std::map<pid_t, pid_t> translated;
    for (const auto& entry : pids)
      translated[entry.first] =
          os::parse_namespace_pid(os::read_proc_entry(entry.first, "status")).value_or(entry.first);
    return translated;
  };
  return os::run_with_timeout(2s, translate_pids).value_or(pids);
}

}  // namespace

void add_reaped_children(int log_descriptor, Clock::time_point run_start, Snapshot& snapshot) {
  probes::ChildLog log{};
  if (::pread(log_descriptor, &log, sizeof log, offsetof(probes::LibraryLogBuffer, children)) != sizeof log ||
      (log.deaths.write_count == 0 && snapshot.dead_children.empty()))
    return;
  std::map<pid_t, pid_t> namespace_pids = read_namespace_pids(snapshot);
  std::erase_if(snapshot.dead_children, [&](const DeadChild& zombie) {
    return std::ranges::any_of(log.sent_signals.events, [&](const probes::SignalEvent& sent) {
      return sent.child == namespace_pids[zombie.pid] && sent.parent == namespace_pids[zombie.parent] &&
             zombie.signal == os::get_signal_name(sent.signal);
    });
  });

  const auto now = std::chrono::floor<Duration>(Clock::now().time_since_epoch());
  const auto oldest = std::chrono::floor<Duration>(run_start.time_since_epoch()) - coarse_clock_lag;
  const size_t capacity = std::size(log.deaths.events);
  for (size_t offset = 0; offset < capacity; ++offset) {
    const probes::SignalEvent& death = log.deaths.events[(log.deaths.write_count + offset) % capacity];
    const Duration time(death.time_ms);
    if (death.signal <= 0 || death.signal >= NSIG || time < oldest || time > now) continue;
    const auto parent =
        std::ranges::find(snapshot.get_processes(), death.parent,
                          [&](const Process& process) { return namespace_pids[process.pid]; });
    if (parent == snapshot.get_processes().end()) continue;
    // A zombie can have been reaped since it was listed.
    std::erase_if(snapshot.dead_children, [&](const DeadChild& zombie) {
      return !zombie.time_since_exit && zombie.parent == parent->pid &&
             namespace_pids[zombie.pid] == death.child;
    });
    snapshot.dead_children.push_back(
        {death.child, parent->pid, SystemText(os::get_signal_name(death.signal)), now - time});
  }
}

}  // namespace hangtrap::harness
