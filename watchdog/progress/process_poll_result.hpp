#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "watchdog/progress/call_progress.hpp"

namespace hangtrap::watchdog {

/// What one thread did between two polls.
struct ThreadPollResult {
  pid_t tid = 0;
  bool is_main = false;
  bool is_in_timed_wait = false;
  std::chrono::nanoseconds cpu_time{};
  uint64_t wakeup_count = 0;
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  uint64_t write_count = 0;
};

/// What one poll of a run's processes observed. A poll stops no thread and symbolizes no stack. Counts and
/// changes are relative to the previous poll.
struct ProcessPollResult {
  bool have_all_exited = false;
  /// At least one process is stopped by a signal or a debugger.
  bool is_stopped = false;
  /// The owners of the locks that threads wait for form a cycle.
  bool has_wait_cycle = false;
  /// Every thread is in a system call without a timeout, and none has run since the previous poll.
  bool are_all_threads_blocked = false;
  /// Identifies the set of futex waits and file lock waits without a timeout; 0 if there is none.
  size_t lock_wait_hash = 0;
  size_t process_count = 0;
  /// Only the threads that have run.
  std::vector<ThreadPollResult> active_threads;
  bool has_process_set_changed = false;
  /// Child processes that have exited used a significant share of one CPU.
  bool have_children_used_cpu = false;
  uint64_t bytes_read = 0;
  uint64_t bytes_written = 0;
  uint64_t write_count = 0;
  /// New output that bypassed the output pipe, keyed by its source: an unflushed buffer or a file.
  std::map<std::string, std::string> new_output;
  bool is_stdout_regular_file = false;
  /// The number of bytes appended to the files that output is redirected to.
  uint64_t output_file_growth = 0;
  /// Since the start of the processes.
  CallProgress mpi_calls;
};

}  // namespace hangtrap::watchdog
