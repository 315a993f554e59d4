#pragma once

#include <sys/types.h>

#include "evidence/classified_text.hpp"
#include "evidence/reflection.hpp"
#include "evidence/units.hpp"

// The state of one process at one point in time.
namespace hangtrap {

struct Module {
  PathText path;
  SystemText build_id;
  /// Removed or replaced on disk since it was loaded.
  bool deleted = false;
  SettingText version;
  /// The architectures of the GPU code that the module contains.
  std::vector<SystemText> architectures;
};
BOOST_DESCRIBE_STRUCT(Module, (), (path, build_id, deleted, version, architectures))

/// How a frame was found: by unwind tables, by scanning the stack, from its caller's call instruction, as the
/// kernel's frame below a signal handler, or in the Python interpreter.
BOOST_DEFINE_ENUM_CLASS(FrameOrigin, unwound, searched, inferred, signal, python)

/// The source of a frame's function name. Only an exported name is available regardless of how the module is
/// packaged.
BOOST_DEFINE_ENUM_CLASS(SymbolSource, none, exported, symbol_table, debug_file)

struct Frame {
  FrameOrigin origin = FrameOrigin::unwound;
  std::optional<Address> pc;
  /// Index into the process's modules.
  std::optional<uint32_t> module;
  std::optional<Address> offset;
  std::optional<Address> function_offset;
  ProgramText function;
  SymbolSource symbol_source = SymbolSource::none;
  PathText file;
  std::optional<int> line;
  bool inlined = false;
  /// Within a few instructions of a `pause`, the processor's hint for a spin.
  bool at_pause = false;
  /// Within a loop of its function. Known only for the inner frames of a running thread.
  bool in_loop = false;
};
BOOST_DESCRIBE_STRUCT(Frame, (),
                      (origin, pc, module, offset, function_offset, function, symbol_source, file, line,
                       inlined, at_pause, in_loop))
HANGTRAP_STORED_NAME(&Frame::symbol_source, "naming")

/// A position in the source of the user's program.
struct SourceLocation {
  ProgramText function;
  PathText file;
  std::optional<int> line;
};
BOOST_DESCRIBE_STRUCT(SourceLocation, (), (function, file, line))

struct BlockingCall {
  SystemText name;
  /// An ioctl's request, or a futex operation.
  SystemText request;
  /// What the call's descriptor refers to.
  PathText target;
  /// The call returns after a timeout.
  bool has_timeout = false;
  /// An upper bound on the time until that timeout expires.
  std::optional<Duration> remaining_time;
};
BOOST_DESCRIBE_STRUCT(BlockingCall, (), (name, request, target, has_timeout, remaining_time))
HANGTRAP_STORED_NAME(&BlockingCall::has_timeout, "timed")

/// What a thread waits on. `queue` and `event` are Python's; `task` is an asyncio task.
BOOST_DEFINE_ENUM_CLASS(WaitKind, mutex, join, rwlock, semaphore, condition, once, openmp_lock, barrier, gil,
                        python_lock, python_rlock, future, queue, event, task, child, pipe, socket, file_lock,
                        gpu, collective, message, unknown)

/// A wait on a synchronization object in memory.
struct LockWait {
  WaitKind kind = WaitKind::mutex;
  Address address{};
  /// The only thread that can end the wait: a lock's holder, a joined thread, or the thread that computes a
  /// future. 0 if it is unknown.
  pid_t owner = 0;
  /// The variable that the object is, or is part of.
  ProgramText name;
  /// The object is process-shared.
  bool shared = false;
  /// Without an owner: the other threads whose code or frames refer to the object.
  std::vector<pid_t> referring_threads;
};
BOOST_DESCRIBE_STRUCT(LockWait, (), (kind, address, owner, name, shared, referring_threads))

/// A wait for a child, or on a pipe, socket or file lock.
struct PeerWait {
  WaitKind kind = WaitKind::child;
  /// The captured processes that can end the wait.
  std::vector<pid_t> processes;
  /// Something outside the captured processes may also end it.
  bool has_external_peer = false;
};
BOOST_DESCRIBE_STRUCT(PeerWait, (), (kind, processes, has_external_peer))

/// A pending asyncio task.
struct AsyncTask {
  LabelText name;
  /// The thread that runs its event loop; 0 if it is unknown.
  pid_t tid = 0;
  /// Indexes into the process's frames, innermost first.
  std::vector<uint32_t> stack;
  /// Indexes into the process's tasks: those that it awaits, directly or through gather, wait or a TaskGroup.
  std::vector<uint32_t> awaited_tasks;
};
BOOST_DESCRIBE_STRUCT(AsyncTask, (), (name, tid, stack, awaited_tasks))

struct Thread {
  pid_t tid = 0;
  LabelText name;
  SystemText state;
  SystemText wchan;
  std::optional<BlockingCall> call;
  std::optional<LockWait> lock;
  /// Indexes into the process's frames, innermost first.
  std::vector<uint32_t> stack;
  std::vector<SystemText> kernel_frames;
  /// The thread is running, and did not return from the kernel when it was asked to stop.
  bool held_in_kernel = false;
  /// Busy with large reads or writes, and therefore not stopped.
  bool is_transferring = false;
  std::chrono::nanoseconds cpu_time{};
  /// The time spent waiting for a CPU, and the number of times that the thread was scheduled.
  std::chrono::nanoseconds run_queue_time{};
  uint64_t wakeup_count = 0;
  /// The thread's wait has timed out and restarted since an earlier snapshot of the same stall.
  bool woke_between_snapshots = false;
  /// For a running thread, a hash of its registers and locals. Comparable only within one snapshot.
  std::optional<uint64_t> state_hash;
  std::optional<PeerWait> peer_wait;
  /// The name that Python's threading module has for the thread.
  LabelText python_name;
  /// Set for a thread that Python's threading module knows.
  std::optional<bool> is_daemon;
  bool holds_gil = false;
  /// A thread had the same stack while a run of this configuration made progress.
  bool is_seen_in_healthy_run = false;
};
BOOST_DESCRIBE_STRUCT(Thread, (),
                      (tid, name, state, wchan, call, lock, stack, kernel_frames, held_in_kernel,
                       is_transferring, cpu_time, run_queue_time, wakeup_count, woke_between_snapshots,
                       state_hash, peer_wait, python_name, is_daemon, holds_gil, is_seen_in_healthy_run))
HANGTRAP_STORED_NAME(&Thread::run_queue_time, "time_queued")
HANGTRAP_STORED_NAME(&Thread::wakeup_count, "wakeups")
HANGTRAP_STORED_NAME(&Thread::woke_between_snapshots, "woke_between_looks")
HANGTRAP_STORED_NAME(&Thread::state_hash, "working_state")

struct Setting {
  SettingText name;
  SettingText value;
};
BOOST_DESCRIBE_STRUCT(Setting, (), (name, value))

/// An environment variable.
struct Variable {
  /// An empty value is stored, because it hides all GPUs, whereas an unset variable hides none.
  static constexpr bool has_text_when_empty = true;

  SettingText name;
  SettingText value;
};
BOOST_DESCRIBE_STRUCT(Variable, (), (name, value))

struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  /// In a parallel job: the process's rank, which its children inherit, and the number of ranks.
  std::optional<uint32_t> rank;
  std::optional<uint32_t> rank_count;
  /// Set only if the snapshot spans several nodes.
  HostText node;
  LabelText name;
  PathText executable;
  CommandLine arguments;
  /// Only GPU-related variables are recorded.
  std::vector<Variable> environment;
  /// The GPU device files that the process has open.
  std::vector<SettingText> gpu_files;
  /// Resource limits, each as "soft / hard".
  std::vector<Setting> limits;
  bool forked_without_exec = false;
  bool kill_pending = false;
  std::optional<Duration> age;
  uint64_t bytes_written = 0;
  std::vector<Module> modules;
  std::vector<Frame> frames;
  std::vector<Thread> threads;
  std::vector<AsyncTask> tasks;
  /// The process handles a signal that a timer or another program can send to wake it, such as SIGALRM.
  bool handles_wakeup_signal = false;
  /// The test case that the process is running, according to its test framework.
  LabelText test;

  std::string_view get_module_path(const Frame& frame) const {
    return frame.module ? std::string_view(modules[*frame.module].path) : std::string_view();
  }
};
BOOST_DESCRIBE_STRUCT(Process, (),
                      (pid, parent, rank, rank_count, node, name, executable, arguments, environment,
                       gpu_files, limits, forked_without_exec, kill_pending, age, bytes_written, modules,
                       frames, threads, tasks, handles_wakeup_signal, test))

/// A child that a signal terminated.
struct DeadChild {
  pid_t pid = 0;
  pid_t parent = 0;
  SystemText signal;
  /// The time from the parent's wait for it to the snapshot. Unknown for a child that is still a zombie.
  std::optional<Duration> time_since_exit;
};
BOOST_DESCRIBE_STRUCT(DeadChild, (), (pid, parent, signal, time_since_exit))

/// Returns text such as "ioctl AMDKFD_IOC_WAIT_EVENTS on /dev/kfd".
std::string format_call(const BlockingCall& call);

}  // namespace hangtrap
