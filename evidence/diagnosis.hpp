#pragma once

#include "evidence/collectives.hpp"
#include "evidence/gpu_queues.hpp"

namespace hangtrap {

BOOST_DEFINE_ENUM_CLASS(HangKind, unknown, spin, driver_wait, deadlock, blocked, uninterruptible)

BOOST_DEFINE_ENUM_CLASS(HangTag, unkillable, at_exit, in_loader, after_fork, drill, stopped, polling,
                        computing, moving, holds_gpu, child_died, external_wait)

/// The component that caused a finding, as far as the evidence shows. `runtime` is a GPU runtime or driver.
BOOST_DEFINE_ENUM_CLASS(Attribution, unknown, application, runtime)

/// A summary of one thread's code location and of what it waits for.
struct ThreadLocation {
  pid_t pid = 0;
  pid_t tid = 0;
  LabelText process;
  /// The innermost function outside the system libraries; for a spin, the innermost that is the same in all
  /// samples.
  ProgramText function;
  PathText module;
  /// The GPU or parallel API call that the program made.
  ProgramText api;
  /// The innermost frame of the program's own code.
  ProgramText caller;
  PathText file;
  std::optional<int> line;
  std::optional<BlockingCall> call;
  std::optional<LockWait> lock;
  bool lock_owner_exited = false;
  LabelText python_name;
  /// The asyncio task that the location is in.
  LabelText task;
};
BOOST_DESCRIBE_STRUCT(ThreadLocation, (),
                      (pid, tid, process, function, module, api, caller, file, line, call, lock,
                       lock_owner_exited, python_name, task))
HANGTRAP_STORED_NAME(&ThreadLocation::lock_owner_exited, "lock_owner_gone")

/// A node of the wait-for graph. A task also has its `thread`, and a queue its `process`.
struct WaitNode {
  std::optional<pid_t> thread;
  std::optional<pid_t> process;
  LabelText task;
  /// An index into Diagnosis::queues.
  std::optional<uint32_t> queue;
  std::optional<uint32_t> rank;

  bool operator==(const WaitNode&) const = default;
};
BOOST_DESCRIBE_STRUCT(WaitNode, (), (thread, process, task, queue, rank))

struct WaitEdge {
  WaitNode from;
  /// Empty if it is unknown what can end the wait.
  std::optional<WaitNode> to;
  WaitKind on = WaitKind::unknown;
  /// The variable that `from` waits on.
  ProgramText name;
  /// `to` is the most likely of several nodes that could end the wait.
  bool is_inferred = false;
  /// Where `from` waits.
  SourceLocation location;
};
BOOST_DESCRIBE_STRUCT(WaitEdge, (), (from, to, on, name, is_inferred, location))

struct IdleThreads {
  SettingText role;
  std::vector<pid_t> threads;
};
BOOST_DESCRIBE_STRUCT(IdleThreads, (), (role, threads))

struct KnownHang {
  SettingText name;
  SettingText description;
  SettingText next_steps;
};
BOOST_DESCRIBE_STRUCT(KnownHang, (), (name, description, next_steps))
HANGTRAP_STORED_NAME(&KnownHang::description, "known")
HANGTRAP_STORED_NAME(&KnownHang::next_steps, "next")

struct CallPathFrame {
  ProgramText function;
  PathText module;
};
BOOST_DESCRIBE_STRUCT(CallPathFrame, (), (function, module))

/// The state of a rank, in order of priority for the diagnosis of the job.
enum class RankState {
  computing,
  held,   ///< blocked in the kernel, or stopped
  stuck,  ///< in a GPU call, a spin or a deadlock
  moving,
  blocked,
  communicating,  ///< in calls to its peers, but not the same call in every sample
  waiting,        ///< for its peers
};
BOOST_DESCRIBE_ENUM(RankState, computing, held, stuck, moving, blocked, communicating, waiting)

/// Ranks of a parallel job that are at the same code location.
struct RankGroup {
  /// Empty for a stuck process whose rank could not be read.
  std::vector<uint32_t> ranks;
  /// The node of the first rank. The following fields also describe the first rank.
  HostText node;
  HangKind kind = HangKind::unknown;
  RankState state = RankState::blocked;
  /// The MPI or collective call in which the rank waits for its peers.
  SystemText collective;
  ThreadLocation location;
  /// The frames that are the same in all samples, outermost first.
  std::vector<CallPathFrame> path;
  SystemText signature;
  bool is_outlier = false;
};
BOOST_DESCRIBE_STRUCT(RankGroup, (),
                      (ranks, node, kind, state, collective, location, path, signature, is_outlier))
HANGTRAP_STORED_NAME(&RankGroup::location, "where")
HANGTRAP_STORED_NAME(&RankGroup::is_outlier, "is_odd")

struct Diagnosis {
  HangKind kind = HangKind::unknown;
  std::vector<HangTag> tags;
  SystemText signature;
  /// The signature without the program's own frames, so that a reproducer can match it.
  SystemText runtime_signature;
  /// All threads of a wait cycle in order, or the one thread that the others wait for.
  std::vector<ThreadLocation> root_cause_threads;
  /// The root-cause threads, followed by the other relevant threads.
  std::vector<pid_t> threads;
  std::vector<IdleThreads> idle_threads;
  std::vector<KnownHang> known_hangs;
  std::vector<SettingText> kernel_events;
  /// For a parallel job, outliers first. The fields above then describe the first outlier rank.
  std::vector<RankGroup> ranks;
  /// Ranks that have exited, or are on a node that was not captured.
  std::vector<uint32_t> unobserved_ranks;
  Attribution attribution = Attribution::unknown;
  /// The path through the wait-for graph from a thread that the run needs to the root cause.
  std::vector<WaitEdge> wait_for;
  /// If it is unknown what the root-cause thread waits for: the threads that it may be, most likely first.
  std::vector<ThreadLocation> candidates;
  /// Nothing can end the deadlock.
  bool is_proven = false;
  std::optional<DeadChild> dead_child;
  /// The queues that have incomplete commands, most relevant first.
  std::vector<GpuQueue> queues;
  LabelText test;
  /// The incomplete operations of a parallel job, from the one that the first waiting ranks are in to the
  /// root cause.
  std::vector<Collective> collectives;

  bool has_tag(HangTag tag) const { return std::ranges::count(tags, tag) != 0; }
  bool is_working() const {
    return kind == HangKind::unknown && (has_tag(HangTag::computing) || has_tag(HangTag::moving));
  }
};
BOOST_DESCRIBE_STRUCT(Diagnosis, (),
                      (kind, tags, signature, runtime_signature, root_cause_threads, threads, idle_threads,
                       known_hangs, kernel_events, ranks, unobserved_ranks, attribution, wait_for, candidates,
                       is_proven, dead_child, queues, test, collectives))
HANGTRAP_STORED_NAME(&Diagnosis::root_cause_threads, "culprits")
HANGTRAP_STORED_NAME(&Diagnosis::idle_threads, "idle")
HANGTRAP_STORED_NAME(&Diagnosis::known_hangs, "matches")
HANGTRAP_STORED_NAME(&Diagnosis::unobserved_ranks, "unseen_ranks")

}  // namespace hangtrap
