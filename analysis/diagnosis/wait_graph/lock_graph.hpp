#pragma once

#include <map>

#include "evidence/process.hpp"

namespace hangtrap::analysis {

/// The waits in one sample whose owner is known, such as those for mutexes and joins. It holds pointers into
/// `processes`.
class LockGraph {
 public:
  explicit LockGraph(const std::vector<Process>& processes);

  /// Returns the live thread that `waiter` waits for.
  std::optional<pid_t> find_awaited_thread(pid_t waiter) const;

  /// Whether `waiter` waits for a lock whose owner has exited, or stayed in the parent at a fork.
  bool has_lost_owner(pid_t waiter) const;

  /// Returns the longest cycle of threads in which each waits for the next without a timeout; empty if there
  /// is none.
  std::vector<pid_t> find_wait_cycle() const;

  /// Whether nothing can break the wait cycle. Some programs use a mutex as a semaphore, locking it twice and
  /// leaving the unlock to another thread, so a one-thread cycle is no proof while another thread could still
  /// unlock it.
  bool is_proven_deadlock() const;

 private:
  struct Node {
    const Process* process;
    const Thread* thread;
  };
  std::optional<pid_t> find_untimed_wait_target(pid_t waiter) const;

  std::map<pid_t, Node> threads_;
};

}  // namespace hangtrap::analysis
