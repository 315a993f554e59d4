#pragma once

#include <set>

#include "os/concurrency/deadline.hpp"
#include "watchdog/progress/process_poll_result.hpp"

namespace hangtrap::watchdog {

/// Who wrote between two polls.
enum class OutputWriter {
  none,
  /// Only threads that wake on a timer, write and sleep again, and that the run is not known to need.
  timer_threads,
  other,
};

/// Attributes a run's output to its threads.
class WriterClassifier {
 public:
  /// `interval` is the time since the previous poll, and `ignored_byte_count` the size of the non-progress
  /// lines in that time. Other threads do not count as writers if those lines account for their writes.
  OutputWriter classify_writers(const ProcessPollResult& poll_result, Duration interval,
                                uint64_t ignored_byte_count);
  bool has_seen_timer_thread() const { return has_seen_timer_thread_; }
  /// The output of `threads` counts from now on. Returns true if one of them was last classified as a timer
  /// thread.
  bool add_required_threads(const std::set<pid_t>& threads);

 private:
  bool is_timer_thread(const ThreadPollResult& thread, Duration interval) const;

  bool has_seen_timer_thread_ = false;
  std::set<pid_t> required_threads_;
  /// Of the last poll that found a writer.
  std::set<pid_t> timer_threads_;
};

}  // namespace hangtrap::watchdog
