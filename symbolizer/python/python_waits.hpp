#pragma once

#include "symbolizer/python/python_futures.hpp"

namespace hangtrap::symbolizer {

/// Identifies the Python objects on which the threads of one interpreter wait, and their owners.
class PythonWaitFinder {
 public:
  /// `threading` is the threading module, or 0.
  PythonWaitFinder(PythonFrameReader& frames, const std::vector<PythonThread>& threads,
                   PythonObject threading);

  /// Returns the wait of `thread`, which is blocked on the futex at `futex_address`, without a name.
  std::optional<LockWait> find_wait(const PythonThread& thread, uint64_t futex_address);

 private:
  bool is_lock_primitive(PythonObject object);
  PythonObject find_awaited_primitive(const PythonFrame& frame, uint64_t futex_address,
                                      uint64_t parked_address);
  std::optional<LockWait> find_join(uint64_t futex_address, uint64_t parked_address) const;
  LockWait describe_condition_wait(const PythonThread& thread);
  pid_t find_recorded_owner(uint64_t ident);
  void add_held_locks(const PythonThread& thread);
  pid_t find_lock_holder(PythonObject lock);

  PythonFrameReader& frames_;
  PythonObjectReader& objects_;
  const std::vector<PythonThread>& threads_;
  PythonObject threading_;
  /// The joins, keyed by each thread's semaphore before 3.13, and by its ThreadHandle since.
  std::map<uint64_t, LockWait> joins_;
  /// Computed on first use.
  std::optional<std::multimap<PythonObject, pid_t>> lock_holders_;
  std::optional<PythonFutureIndex> futures_;
};

}  // namespace hangtrap::symbolizer
