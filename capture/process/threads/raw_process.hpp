#pragma once

#include <algorithm>
#include <memory>

#include "os/arch/x86_64.hpp"
#include "os/process/live_process_memory.hpp"

// The captured state of a process, before symbolization.
namespace hangtrap::capture {

enum class CaptureDepth {
  locks,       ///< each thread's counters, call and mutex owner; cheap, and stops no thread
  memory_map,  ///< the data that may be unreadable once the process hangs; ProcessCapturer caches it
  stacks,      ///< everything
};

struct CaptureRequest {
  pid_t pid = 0;
  CaptureDepth depth = CaptureDepth::stacks;
  /// Empty for all threads.
  std::vector<pid_t> only_threads;
  /// Also stop blocked threads to read all their registers, if the kernel restarts their system call
  /// transparently.
  bool needs_all_registers = false;
  /// Also stop threads that may be in a large transfer. Only for a process that is about to be terminated.
  bool may_interrupt = false;
};

/// Why a thread was not captured completely.
enum class ThreadCaptureError {
  none,
  exited,
  permission_denied,
  traced,
  kept_running,
  transferring_data,
  not_scheduled,
  held_in_kernel,
  memory_blocked,
  no_memory
};

struct RawLock {
  bool is_join = false;
  /// The lock can be in memory that is shared with other processes.
  bool shared = false;
  uint64_t address = 0;
  /// The thread id in the process's own PID namespace.
  pid_t owner = 0;
};

struct RawThread {
  pid_t tid = 0;
  pid_t inner_tid = 0;
  std::string name;
  char state = '?';
  /// The thread was not found blocked in one system call, regardless of the `state` that was read just
  /// before.
  bool is_running = false;
  /// The thread is busy with large reads or writes.
  bool is_transferring = false;
  /// A ptrace stop has restarted the thread's system call.
  bool was_restarted = false;
  std::string wchan;
  std::string kernel_stack;
  std::chrono::nanoseconds cpu_time{};
  std::chrono::nanoseconds system_time{};
  std::chrono::nanoseconds run_queue_time{};
  uint64_t wakeup_count = 0;
  /// The content of the thread's `io` file; only at CaptureDepth::locks.
  std::string io;
  std::optional<os::SystemCall> call;
  std::string call_target;
  std::optional<RawLock> lock;
  os::Registers registers;
  uint64_t stack_start = 0;
  std::string stack;
  std::optional<uint64_t> state_hash;
  ThreadCaptureError capture_error = ThreadCaptureError::none;
};

/// The /proc files that need the process's mmap lock.
struct MemoryInfo {
  std::string executable;
  std::string maps;
  std::string command_line;
  std::string environment;
};

enum class MemoryAccess { readable, blocked, denied, unavailable };

struct RawProcess {
  pid_t pid = 0;
  /// 0 if the process has exited, or is read from a core file.
  pid_t live_thread = 0;
  bool is_responsive = true;
  os::TaskStat stat;
  std::string status;
  std::string io;
  std::string limits;
  MemoryAccess access = MemoryAccess::unavailable;
  MemoryInfo memory_info;
  /// Part of `memory_info` was cached while the process was healthy.
  bool is_memory_info_cached = false;
  std::vector<std::string> device_files;
  bool has_sockets = false;
  bool kernel_stacks_denied = false;
  std::vector<RawThread> threads;
};

struct CapturedProcess {
  RawProcess raw;
  /// Null unless the memory is readable. For a live process, it is an os::ProcfsProcessMemory.
  std::shared_ptr<const os::ProcessMemory> memory;
};

}  // namespace hangtrap::capture
