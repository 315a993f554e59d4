#include "capture/core/core_target.hpp"

#include <limits>
#include <set>

namespace hangtrap::capture {
namespace {

std::vector<pid_t> list_core_ids(const RawProcess& raw) {
  std::vector<pid_t> ids{raw.pid};
  for (const RawThread& thread : raw.threads) ids.push_back(thread.tid);
  return ids;
}

/// The kernel records the thread that forked a process, and not that thread's process.
void resolve_parent_processes(std::vector<CoreProcess>& processes) {
  std::map<pid_t, pid_t> pids_by_thread;
  for (const CoreProcess& process : processes) {
    for (const RawThread& thread : process.raw.threads) pids_by_thread[thread.tid] = process.raw.pid;
  }
  for (CoreProcess& process : processes) {
    pid_t& parent = process.raw.stat.parent;
    if (pids_by_thread.contains(parent)) parent = pids_by_thread[parent];
    if (parent == process.raw.pid) parent = 0;
  }
}

void add_id_offset(CoreProcess& process, pid_t offset) {
  process.raw.pid += offset;
  if (process.raw.stat.parent != 0) process.raw.stat.parent += offset;
  for (RawThread& thread : process.raw.threads) thread.tid += offset;
  if (process.crash) {
    process.crash->pid += offset;
    process.crash->tid += offset;
  }
  process.missing_evidence.push_back(
      {"the original ids",
       SystemText(fmt::format("another core has the same ids, so {} was added to them", offset))});
}

}  // namespace

void make_ids_unique(std::vector<CoreProcess>& processes) {
  // A power of ten keeps the original id recognizable.
  int64_t step = 10;
  for (const CoreProcess& process : processes) {
    while (step <= std::ranges::max(list_core_ids(process.raw))) step *= 10;
  }
  std::set<int64_t> used_ids;
  for (CoreProcess& process : processes) {
    const std::vector<pid_t> ids = list_core_ids(process.raw);
    int64_t offset = 0;
    while (std::ranges::any_of(ids, [&](pid_t id) { return used_ids.contains(id + offset); })) offset += step;
    if (offset > std::numeric_limits<pid_t>::max() - std::max<int64_t>(step, process.raw.stat.parent))
      throw std::runtime_error(fmt::format("too many cores have the process id {}", process.raw.pid));
    for (const pid_t id : ids) used_ids.insert(id + offset);
    if (offset != 0) add_id_offset(process, static_cast<pid_t>(offset));
  }
  resolve_parent_processes(processes);
}

std::optional<Crash> select_crash(std::vector<CoreProcess>& processes) {
  std::vector<CoreProcess*> aborted_processes;
  for (CoreProcess& process : processes) {
    if (process.crash && process.crash->signal != "SIGABRT") return process.crash;
    if (process.crash) aborted_processes.push_back(&process);
  }
  if (aborted_processes.empty()) return std::nullopt;
  const auto is_main_thread_abort = [](const CoreProcess* process) {
    return process->crash->tid == process->crash->pid;
  };
  const auto first = std::ranges::find_if(aborted_processes, is_main_thread_abort);
  if (first != aborted_processes.end()) return (*first)->crash;
  if (aborted_processes.size() == 1) return aborted_processes.front()->crash;
  // A watchdog thread, such as PyTorch's for NCCL, has aborted several ranks. The cause is in their other
  // threads, so the aborting threads must not count as running.
  for (CoreProcess* process : aborted_processes)
    std::ranges::find(process->raw.threads, process->crash->tid, &RawThread::tid)->state = 'S';
  return std::nullopt;
}

CaptureTarget make_core_target(const std::vector<CoreProcess>& processes) {
  std::vector<pid_t> pids;
  const auto captured = std::make_shared<std::map<pid_t, CapturedProcess>>();
  for (const CoreProcess& process : processes) {
    pids.push_back(process.raw.pid);
    captured->emplace(process.raw.pid, CapturedProcess{process.raw, process.memory});
  }
  return {[pids] { return pids; },
          [captured](const CaptureRequest& request) { return captured->at(request.pid); }};
}

}  // namespace hangtrap::capture
