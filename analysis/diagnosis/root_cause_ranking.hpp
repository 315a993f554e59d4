#pragma once

#include "analysis/diagnosis/thread_activity.hpp"
#include "analysis/diagnosis/wait_graph/lock_graph.hpp"

// Describes each thread by itself. The wait-for graph decides which threads can be the root cause, and these
// properties choose among them.
namespace hangtrap::analysis {

struct RootCauseCandidate {
  const ThreadHistory* history;
  ThreadActivity activity;
  /// The matching rule if the thread is idle by design, or null.
  const IdleRule* idle_rule = nullptr;
  /// Higher if the thread is more likely to be the cause of a hang than a consequence of it.
  int weight = 0;
  /// The thread is where no idle thread waits: in the kernel, a GPU call or the loader, or behind a lost lock
  /// owner.
  bool is_anomalous = false;
  /// Another thread has the same stack.
  bool is_in_pool = false;
  /// The thread has the entry function of a pool, but not its stack.
  bool is_pool_outlier = false;

  const Thread& get_thread() const { return history->get_thread(); }
  const Process& get_process() const { return history->get_process(); }
  const Stack& get_stack() const { return history->get_stack(); }
};

/// Returns a candidate for each of `histories`, by descending weight.
std::vector<RootCauseCandidate> rank_candidates(const std::vector<ThreadHistory>& histories,
                                                const LockGraph& locks, const Rules& rules);

bool has_program_frame(const Stack& stack);
bool is_in_loader(const Stack& stack);
bool is_at_exit(const Stack& stack);

}  // namespace hangtrap::analysis
