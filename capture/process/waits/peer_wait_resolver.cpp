#include "capture/process/waits/peer_wait_resolver.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <set>

#include "capture/process/waits/call_arguments.hpp"
#include "capture/process/waits/descriptor_table.hpp"
#include "os/concurrency/abandonable_work.hpp"

namespace hangtrap::capture {
namespace {

using ProcessInput = PeerWaitResolver::ProcessInput;

constexpr Duration wait_resolution_timeout = 3s;

struct ResolvedCall {
  std::optional<Duration> remaining_time;
  std::optional<PeerWait> peer_wait;
};

/// A shell without job control starts a background command with these signals ignored.
bool ignores_terminal_signals(const ProcessInput& process) {
  return os::is_signal_in_mask(process.status, "SigIgn", SIGINT) &&
         os::is_signal_in_mask(process.status, "SigIgn", SIGQUIT);
}

/// Returns the signals that a timer or another program can send to wake `process`, and that it handles
/// itself.
std::vector<int> list_wakeup_signals(const ProcessInput& process) {
  const uint64_t hook_mask =
      process.hook_signal_mask_address != 0
          ? process.memory->read_value<uint64_t>(process.hook_signal_mask_address).value_or(0)
          : 0;
  std::vector signals{SIGALRM, SIGUSR1, SIGUSR2, SIGIO};
  std::erase_if(signals, [&](int signal) { return (hook_mask >> signal & 1) != 0; });
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) signals.push_back(signal);
  std::erase_if(signals,
                [&](int signal) { return !os::is_signal_in_mask(process.status, "SigCgt", signal); });
  return signals;
}

/// Whether only a timer, a signal, the file system or a user can make the descriptor readable.
bool is_event_source(std::string_view target) {
  return target == "anon_inode:[timerfd]" || target == "anon_inode:[signalfd]" ||
         target == "anon_inode:inotify" || target.starts_with("/dev/pts/") || target.starts_with("/dev/tty");
}

class PeerFinder {
 public:
  explicit PeerFinder(const std::vector<ProcessInput>& processes) : processes_(processes) {
    for (const ProcessInput& process : processes) uncaptured_parents_.insert(process.parent);
    for (const ProcessInput& process : processes) uncaptured_parents_.erase(process.pid);
    uncaptured_parents_.erase(0);
  }

  std::optional<PeerWait> find_peers(const ProcessInput& process, pid_t tid, const os::SystemCall& call) {
    switch (call.number) {
      case SYS_wait4:
        return find_children(process, static_cast<pid_t>(call.arguments[0]));
      case SYS_waitid:
        return find_children(process, call.arguments[0] == P_PID ? static_cast<pid_t>(call.arguments[1]) : 0);
      case SYS_vfork:
        return find_children(process, 0);
      case SYS_flock:
        return find_lock_holders(process, call);
      case SYS_fcntl:
        if (call.arguments[1] != F_SETLKW && call.arguments[1] != F_OFD_SETLKW) return std::nullopt;
        return find_lock_holders(process, call);
      case SYS_futex:
        return find_memory_sharers(process, call);
      default:
        const auto descriptors = read_awaited_descriptors(*process.memory, tid, call);
        return descriptors ? find_other_ends(process, *descriptors) : std::nullopt;
    }
  }

  std::vector<pid_t> get_truncated_processes() const {
    return descriptors_ ? descriptors_->get_truncated_processes() : std::vector<pid_t>();
  }

 private:
  void add_peer(PeerWait& wait, pid_t pid) const {
    if (uncaptured_parents_.contains(pid)) {
      wait.has_external_peer = true;
    } else if (std::ranges::count(wait.processes, pid) == 0) {
      wait.processes.push_back(pid);
    }
  }

  const DescriptorTable& get_descriptors() {
    if (!descriptors_) {
      descriptors_.emplace();
      for (const ProcessInput& process : processes_)
        descriptors_->add_process(process.pid, process.live_thread);
      for (const pid_t parent : uncaptured_parents_) descriptors_->add_process(parent, parent);
    }
    return *descriptors_;
  }

  const std::vector<os::Mapping>& get_maps(const ProcessInput& process) {
    const auto [entry, is_new] = maps_.try_emplace(process.pid);
    if (is_new) entry->second = os::parse_maps(process.maps);
    return entry->second;
  }

  const std::vector<os::Mapping>& get_parent_maps(pid_t parent) {
    const auto [entry, is_new] = maps_.try_emplace(parent);
    if (is_new) entry->second = os::parse_maps(os::read_proc_entry(parent, "maps"));
    return entry->second;
  }

  /// `awaited_pid` is in the parent's PID namespace; any value that is no child's selects all children.
  PeerWait find_children(const ProcessInput& parent, pid_t awaited_pid) const {
    PeerWait all_children{WaitKind::child};
    PeerWait foreground_children{WaitKind::child};
    for (const ProcessInput& child : processes_) {
      if (child.parent != parent.pid) continue;
      if (os::parse_namespace_pid(child.status).value_or(child.pid) == awaited_pid)
        return {WaitKind::child, {child.pid}};
      all_children.processes.push_back(child.pid);
      if (!ignores_terminal_signals(child)) foreground_children.processes.push_back(child.pid);
    }
    all_children.has_external_peer = all_children.processes.empty();
    return foreground_children.processes.empty() ? all_children : foreground_children;
  }

  PeerWait find_lock_holders(const ProcessInput& process, const os::SystemCall& call) {
    const DescriptorTable& descriptors = get_descriptors();
    const auto descriptor = static_cast<int>(call.arguments[0]);
    const std::optional<FileLock> request = read_requested_lock(*process.memory, call);
    const bool is_owned_by_process = call.number == SYS_fcntl && call.arguments[1] == F_SETLKW;
    PeerWait wait{.kind = WaitKind::file_lock, .has_external_peer = !request};
    for (const auto& file : descriptors.find_open_files(descriptors.get_target(process.pid, descriptor))) {
      if (file.pid == process.pid && (is_owned_by_process || file.descriptor == descriptor)) continue;
      if (std::ranges::any_of(descriptors.read_held_locks(file), [&](const FileLock& lock) {
            return !request || request->conflicts_with(lock);
          }))
        add_peer(wait, file.pid);
    }
    wait.has_external_peer = wait.has_external_peer || wait.processes.empty();
    return wait;
  }

  std::optional<PeerWait> find_memory_sharers(const ProcessInput& process, const os::SystemCall& call) {
    if ((call.arguments[1] & FUTEX_PRIVATE_FLAG) != 0) return std::nullopt;
    const os::Mapping* mapping = os::find_mapping(get_maps(process), call.arguments[0]);
    if (mapping == nullptr || mapping->inode == 0) return std::nullopt;
    // Any process can open a file that still has a name. System V memory has a key instead.
    PeerWait wait{.kind = WaitKind::unknown,
                  .has_external_peer = !mapping->deleted || mapping->path.starts_with("/SYSV")};
    for (const ProcessInput& other : processes_) {
      if (std::ranges::count(get_maps(other), mapping->inode, &os::Mapping::inode) != 0)
        add_peer(wait, other.pid);
    }
    for (const pid_t parent : uncaptured_parents_) {
      if (std::ranges::count(get_parent_maps(parent), mapping->inode, &os::Mapping::inode) != 0)
        add_peer(wait, parent);
    }
    return wait;
  }

  std::optional<PeerWait> find_other_ends(const ProcessInput& process,
                                          const std::vector<AwaitedDescriptor>& awaited) {
    const DescriptorTable& descriptors = get_descriptors();
    PeerWait wait{WaitKind::unknown};
    for (const auto& [descriptor, is_write] : awaited) {
      const std::string target = descriptors.get_target(process.pid, descriptor);
      const bool is_socket = target.starts_with("socket:");
      // A path that blocks its reader, and is open for writing too, is a FIFO.
      const bool is_pipe = target.starts_with("pipe:") ||
                           (target.starts_with('/') && !target.starts_with("/dev/") && !is_write &&
                            std::ranges::any_of(descriptors.find_open_files(target), [&](const auto& file) {
                              return file.pid != process.pid && file.is_writable;
                            }));
      if (wait.kind == WaitKind::unknown && is_event_source(target)) wait.kind = WaitKind::event;
      bool has_peer = false;
      for (const auto& file :
           descriptors.find_open_files(is_socket ? find_unix_socket_peer(target).value_or("")
                                       : is_pipe ? target
                                                 : "")) {
        if (!(is_write ? file.is_readable : file.is_writable)) continue;
        has_peer = true;
        add_peer(wait, file.pid);
      }
      // Any process can open a FIFO that still has a name.
      const bool has_name = target.starts_with('/') && !target.ends_with(" (deleted)");
      wait.has_external_peer = wait.has_external_peer || !has_peer || has_name || is_inherited_stream(target);
      if (is_pipe || (is_socket && wait.kind != WaitKind::pipe))
        wait.kind = is_pipe ? WaitKind::pipe : WaitKind::socket;
    }
    return wait.kind != WaitKind::unknown ? std::optional(wait) : std::nullopt;
  }

  /// The first process got its standard streams from outside.
  bool is_inherited_stream(const std::string& target) {
    return std::ranges::any_of(std::array{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, [&](int descriptor) {
      return get_descriptors().get_target(processes_.front().pid, descriptor) == target;
    });
  }

  const std::vector<ProcessInput>& processes_;
  /// They can share the pipes and memory that their children inherited.
  std::set<pid_t> uncaptured_parents_;
  std::optional<DescriptorTable> descriptors_;
  std::map<pid_t, std::vector<os::Mapping>> maps_;
};

struct ResolvedWaits {
  std::map<pid_t, ResolvedCall> calls;
  std::set<pid_t> wakeable_processes;
  std::vector<pid_t> truncated_processes;
};

ResolvedWaits resolve_all_waits(const std::vector<ProcessInput>& processes) {
  PeerFinder finder(processes);
  ResolvedWaits resolved;
  for (const ProcessInput& process : processes) {
    const std::vector<int> signals = list_wakeup_signals(process);
    if (!signals.empty()) resolved.wakeable_processes.insert(process.pid);
    for (const auto& [tid, call] : process.calls) {
      ResolvedCall& result = resolved.calls[tid] = {read_remaining_time(*process.memory, call),
                                                    finder.find_peers(process, tid, call)};
      // /proc does not show when an alarm expires.
      if (!result.peer_wait && !result.remaining_time && tid == process.pid &&
          std::ranges::count(signals, SIGALRM) != 0)
        result.peer_wait = {.kind = WaitKind::event, .has_external_peer = true};
    }
  }
  resolved.truncated_processes = finder.get_truncated_processes();
  return resolved;
}

}  // namespace

void PeerWaitResolver::add_process(const CapturedProcess& captured, symbolizer::Symbolizer& symbolizer) {
  const RawProcess& raw = captured.raw;
  ProcessInput& input = processes_.emplace_back(ProcessInput{
      raw.pid, raw.stat.parent, raw.live_thread, raw.status, raw.memory_info.maps, captured.memory});
  for (const RawThread& thread : raw.threads) {
    if (!thread.call || thread.state == 'R' || !captured.memory) continue;
    // All other waits are resolved with this machine's /proc and clocks, which say nothing about a core.
    const bool is_child_wait = thread.call->number == SYS_wait4 || thread.call->number == SYS_waitid;
    if (raw.live_thread != 0 || is_child_wait) input.calls[thread.tid] = *thread.call;
  }
  if (!captured.memory || raw.memory_info.maps.find("libhangtrap-crash") == std::string::npos) return;
  input.hook_signal_mask_address = symbolizer.find_variables(
      {raw.live_thread, os::parse_maps(input.maps), captured.memory}, {"hangtrap_hook_handled_signals"})[0];
}

void PeerWaitResolver::resolve_waits(std::vector<Process>& processes,
                                     std::vector<MissingEvidence>& missing_evidence) const {
  auto resolved_waits = os::run_with_timeout(wait_resolution_timeout,
                                             [inputs = processes_] { return resolve_all_waits(inputs); });
  if (!resolved_waits)
    return add_missing_evidence(
        missing_evidence, {"the other ends of pipes, sockets and file locks", "reading /proc timed out"});
  for (const pid_t pid : resolved_waits->truncated_processes)
    add_missing_evidence(missing_evidence, {"the other ends of some pipes, sockets and file locks",
                                            "only the first 4,096 descriptors of a process are read", pid});
  for (Process& process : processes) {
    process.handles_wakeup_signal = resolved_waits->wakeable_processes.contains(process.pid);
    for (Thread& thread : process.threads) {
      if (!resolved_waits->calls.contains(thread.tid)) continue;
      ResolvedCall& resolved = resolved_waits->calls.at(thread.tid);
      thread.call->remaining_time = resolved.remaining_time;
      thread.peer_wait = std::move(resolved.peer_wait);
    }
  }
}

}  // namespace hangtrap::capture
