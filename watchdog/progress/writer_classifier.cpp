#include "watchdog/progress/writer_classifier.hpp"

#include <algorithm>

namespace hangtrap::watchdog {
namespace {

/// A thread also wakes to acquire locks, and when it is preempted.
constexpr uint64_t max_wakeups_per_write = 10;
constexpr int min_idle_time_ratio = 50;

/// Whether the thread passes on what it reads, as `tee` or a launcher does.
bool is_relay(const ThreadPollResult& thread, Duration interval) {
  return thread.bytes_read * 4 >= thread.bytes_written && thread.cpu_time * min_idle_time_ratio < interval;
}

}  // namespace

bool WriterClassifier::is_timer_thread(const ThreadPollResult& thread, Duration interval) const {
  // A poll can find a known timer thread awake.
  return !thread.is_main && !required_threads_.contains(thread.tid) &&
         (thread.is_in_timed_wait || timer_threads_.contains(thread.tid)) &&
         thread.cpu_time * min_idle_time_ratio < interval &&
         thread.wakeup_count <= max_wakeups_per_write * (thread.write_count + 1);
}

OutputWriter WriterClassifier::classify_writers(const ProcessPollResult& poll_result, Duration interval,
                                                uint64_t ignored_byte_count) {
  // Output that is still in a buffer can be from any thread that ran.
  const bool is_buffered = poll_result.bytes_written == 0 && !poll_result.new_output.empty();
  std::set<pid_t> timer_threads;
  uint64_t attributed_bytes = 0;
  bool has_relay = false;
  std::optional<uint64_t> other_byte_count;
  for (const ThreadPollResult& thread : poll_result.active_threads) {
    if (thread.bytes_written == 0 && !is_buffered) continue;
    attributed_bytes += thread.bytes_written;
    if (is_timer_thread(thread, interval)) {
      timer_threads.insert(thread.tid);
    } else if (thread.is_main && !is_buffered && is_relay(thread, interval)) {
      has_relay = true;
    } else {
      other_byte_count = other_byte_count.value_or(0) + thread.bytes_written;
    }
  }
  has_seen_timer_thread_ = has_seen_timer_thread_ || !timer_threads.empty();
  // A line and its write can fall into different intervals.
  const bool has_other_writer =
      other_byte_count && (timer_threads.empty() || *other_byte_count >= ignored_byte_count * 3 / 2);
  // The counters of a process include its exited threads and children. They are read before those of its
  // threads, and so can lag by a write.
  const bool has_exited_writer =
      poll_result.bytes_written > 2 * attributed_bytes && poll_result.write_count > 1;
  if (has_other_writer || has_exited_writer || (has_relay && timer_threads.empty())) {
    timer_threads_.clear();
    return OutputWriter::other;
  }
  if (timer_threads.empty()) return OutputWriter::none;
  timer_threads_ = std::move(timer_threads);
  return OutputWriter::timer_threads;
}

bool WriterClassifier::add_required_threads(const std::set<pid_t>& threads) {
  required_threads_.insert(threads.begin(), threads.end());
  return std::erase_if(timer_threads_, [&](pid_t tid) { return threads.contains(tid); }) != 0;
}

}  // namespace hangtrap::watchdog
