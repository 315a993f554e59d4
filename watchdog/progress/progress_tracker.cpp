#include "watchdog/progress/progress_tracker.hpp"

#include "os/files/file_io.hpp"

namespace hangtrap::watchdog {
namespace {

/// A longer interval between ticks means that hangtrap was suspended, and most likely the run was too.
constexpr Duration max_tick_interval = 1500ms;
constexpr uint64_t min_regular_progress_count = 5;
constexpr int64_t heavy_io_bytes = 1 * os::MiB;
constexpr size_t max_output_source_count = 256;

}  // namespace

ProgressTracker::ProgressTracker(const analysis::Rules& rules, const analysis::Regex& progress_pattern,
                                 const TimeSource& time_source)
    : rules_(rules),
      time_source_(time_source),
      initial_classifier_(rules, progress_pattern),
      output_classifier_(initial_classifier_) {}

void ProgressTracker::advance_clock() {
  const Clock::time_point before = std::exchange(last_tick_, time_source_.now());
  const Clock::duration elapsed = last_tick_ - before;
  const Clock::duration excluded = std::min(elapsed, time_to_exclude_);
  time_to_exclude_ -= excluded;
  (elapsed > max_tick_interval ? time_suspended_
   : is_stopped_               ? time_stopped_
                               : active_time_) += elapsed - excluded;
  if (get_active_time() - last_partial_line_check_ < tick_interval / 2) return;
  last_partial_line_check_ = get_active_time();
  record_output(output_classifier_.classify_partial_line());
}

void ProgressTracker::record_output(OutputProgress output_progress) {
  if (output_progress == OutputProgress::repeated_line) {
    (is_timer_thread_writing_ ? last_timer_output_ : last_repeat_) = get_active_time();
    has_repeated_ = true;
  }
  if (output_progress != OutputProgress::new_line) return;
  if (!is_timer_thread_writing_) return record_progress(get_active_time());
  unattributed_line_time_ = last_timer_output_ = get_active_time();
}

void ProgressTracker::record_progress(Duration time) {
  const Duration no_progress_duration = std::max<Duration>(time - last_progress_, 0s);
  last_progress_ += no_progress_duration;
  history_.add_progress(last_progress_, no_progress_duration);
  if (!ended_stall_duration_) ended_stall_duration_ = no_progress_duration;
  stopped_before_progress_ = get_time_stopped();
  ++progress_count_;
  is_stopped_ = false;
  last_light_activity_ = last_heavy_activity_ = std::nullopt;
}

void ProgressTracker::attribute_output(OutputWriter writer) {
  // A line can arrive just after the poll that saw its write.
  const bool is_writer_unknown =
      writer == OutputWriter::none && last_poll_writer_ == OutputWriter::none && unattributed_line_time_;
  last_poll_writer_ = writer;
  if (writer == OutputWriter::timer_threads) {
    if (!std::exchange(is_timer_thread_writing_, true)) history_.revert_confirmation(history_at_last_poll_);
  } else if (writer == OutputWriter::other || is_writer_unknown) {
    is_timer_thread_writing_ = false;
    if (unattributed_line_time_) record_progress(*unattributed_line_time_);
  }
  unattributed_line_time_.reset();
  history_at_last_poll_ = history_;
}

void ProgressTracker::add_required_threads(const std::set<pid_t>& threads) {
  if (!writer_classifier_.add_required_threads(threads)) return;
  is_timer_thread_writing_ = false;
  unattributed_line_time_.reset();
  // The period in which their output did not count was no stall.
  if (last_timer_output_ > last_progress_) record_progress(last_progress_ = last_timer_output_);
}

void ProgressTracker::reset_no_progress_duration() {
  if (!ended_stall_duration_) ended_stall_duration_ = get_no_progress_duration();
  record_progress(last_progress_ = get_active_time());
}

void ProgressTracker::process_output(std::string_view bytes) {
  other_io_bytes_ -= std::ssize(bytes);
  record_output(output_classifier_.classify_output(bytes));
  last_output_ = get_active_time();
  if (get_no_progress_duration() == 0s) other_io_bytes_ = max_other_io_bytes_ = 0;
}

void ProgressTracker::process_heartbeats(std::string_view bytes) {
  constexpr size_t max_heartbeat_length = 512;
  // Short writes to a pipe are atomic.
  const std::string_view lines = bytes.substr(0, bytes.find_last_not_of('\n') + 1);
  const Heartbeat heartbeat = parse_heartbeat(lines.substr(lines.rfind('\n') + 1, max_heartbeat_length));
  if (!heartbeat.phase.name.empty() || heartbeat.phase.iteration) phase_ = heartbeat.phase;
  heartbeat_timeout_ = heartbeat.timeout;
  record_progress(get_active_time());
  other_io_bytes_ = max_other_io_bytes_ = 0;
}

void ProgressTracker::process_call_count(uint64_t completed_call_count) {
  if (std::exchange(completed_call_count_, completed_call_count) == completed_call_count) return;
  record_progress(get_active_time());
  other_io_bytes_ = max_other_io_bytes_ = 0;
}

void ProgressTracker::process_mpi_calls(const CallProgress& calls, uint64_t& previous_count) {
  if (calls.completed_count == 0 ||
      std::exchange(previous_count, calls.completed_count) == calls.completed_count)
    return;
  // The count also changes when a rank exits or a node does not respond.
  const Duration time = get_active_time() - calls.last_call_age;
  if (time > last_progress_) record_progress(time);
}

void ProgressTracker::process_poll_result(const ProcessPollResult& poll_result, bool writes_are_progress) {
  is_stopped_ = poll_result.is_stopped;
  other_io_bytes_ += static_cast<int64_t>(poll_result.bytes_read + poll_result.bytes_written);
  const int64_t new_io_bytes = other_io_bytes_ - max_other_io_bytes_;
  max_other_io_bytes_ = std::max(max_other_io_bytes_, other_io_bytes_);
  if (new_io_bytes > 0 || poll_result.has_process_set_changed) last_light_activity_ = get_active_time();
  if (new_io_bytes >= heavy_io_bytes || poll_result.have_children_used_cpu)
    last_heavy_activity_ = get_active_time();

  if (source_classifiers_.size() > max_output_source_count) source_classifiers_.clear();
  for (const auto& [source, text] : poll_result.new_output) {
    record_output(
        source_classifiers_.try_emplace(source, initial_classifier_).first->second.classify_output(text));
  }
  for (auto& entry : source_classifiers_) record_output(entry.second.classify_partial_line());
  // Runtimes wake their own threads by writing eight bytes and reading them back.
  const bool has_only_wakeup_writes =
      poll_result.bytes_written == poll_result.write_count * 8 && poll_result.bytes_read != 0;
  const bool has_unread_output =
      !poll_result.is_stdout_regular_file && poll_result.bytes_written > poll_result.output_file_growth;
  if (writes_are_progress && has_unread_output && !has_only_wakeup_writes)
    record_output(OutputProgress::new_line);
  attribute_output(writer_classifier_.classify_writers(poll_result, get_active_time() - last_poll_time_,
                                                       output_classifier_.take_ignored_byte_count()));
  output_classifier_.set_classifies_every_line(writer_classifier_.has_seen_timer_thread());
  last_poll_time_ = get_active_time();
}

ProgressSummary ProgressTracker::get_summary() const {
  const auto is_recent = [&](const std::optional<Duration>& time) {
    return time && get_active_time() - *time <= std::max<Duration>(get_no_progress_duration() / 2, 2s);
  };
  return {.max_no_progress_duration = history_.get_confirmed_maximum(),
          .max_steady_state_duration = history_.may_be_in_startup()
                                           ? std::nullopt
                                           : std::optional(history_.get_confirmed_steady_state_maximum()),
          .last_progress_time = last_progress_,
          .has_regular_progress = last_progress_ >= rules_.limits.own_baseline_delay &&
                                  progress_count_ >= min_regular_progress_count,
          .heartbeat_timeout = heartbeat_timeout_,
          .is_repeating_output = last_repeat_ > last_progress_ && is_recent(last_repeat_),
          .background_activity = is_recent(last_heavy_activity_)   ? BackgroundActivity::heavy
                                 : is_recent(last_light_activity_) ? BackgroundActivity::light
                                                                   : BackgroundActivity::none};
}

}  // namespace hangtrap::watchdog
