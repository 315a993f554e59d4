#pragma once

#include "watchdog/progress/hang_timeout_estimator.hpp"
#include "watchdog/progress/heartbeat.hpp"
#include "watchdog/progress/no_progress_history.hpp"
#include "watchdog/progress/output_classifier.hpp"
#include "watchdog/progress/process_poll_result.hpp"
#include "watchdog/progress/time_source.hpp"
#include "watchdog/progress/writer_classifier.hpp"

namespace hangtrap::watchdog {

/// Tracks one run's progress, on a clock that pauses while the run is stopped or hangtrap is suspended.
class ProgressTracker {
 public:
  /// advance_clock must be called at about this interval.
  static constexpr Duration tick_interval = 100ms;

  ProgressTracker(const analysis::Rules& rules, const analysis::Regex& progress_pattern,
                  const TimeSource& time_source);

  void advance_clock();
  /// Pauses the clock for the next `injected_time`, during which hangtrap itself delays the run.
  void exclude_time(Clock::duration injected_time) { time_to_exclude_ += injected_time; }
  void process_output(std::string_view bytes);
  void process_heartbeats(std::string_view bytes);
  /// `completed_call_count` is a counter that changes with every GPU call that counts as progress.
  void process_call_count(uint64_t completed_call_count);
  /// Each records progress at the time of the last call, if the count has changed since its previous call.
  void process_local_mpi_calls(const CallProgress& calls) { process_mpi_calls(calls, local_mpi_count_); }
  void process_remote_mpi_calls(const CallProgress& calls) { process_mpi_calls(calls, remote_mpi_count_); }
  /// For a delay that the run did not cause: it does not count toward the maximum no-progress duration.
  void reset_no_progress_duration();
  /// Set `writes_are_progress` for a process whose output hangtrap cannot read.
  void process_poll_result(const ProcessPollResult& poll_result, bool writes_are_progress);

  /// The output of `threads` counts as progress, even if they wake only on a timer.
  void add_required_threads(const std::set<pid_t>& threads);

  Duration get_active_time() const { return std::chrono::floor<Duration>(active_time_); }
  Duration get_no_progress_duration() const { return get_active_time() - last_progress_; }
  /// Like get_no_progress_duration, but repeated lines count as progress.
  Duration get_no_output_duration() const {
    return get_active_time() - std::max(last_progress_, last_repeat_);
  }
  /// The time since the last progress or the last new line from a timer thread.
  Duration get_no_timer_output_duration() const {
    return get_active_time() - std::max(last_progress_, last_timer_output_);
  }
  const NoProgressHistory& get_history() const { return history_; }
  /// Increases with every progress event.
  uint64_t get_progress_count() const { return progress_count_; }
  /// Marks the current no-progress period, whose duration stays available after it has ended.
  void mark_stall() { ended_stall_duration_.reset(); }
  Duration get_marked_stall_duration() const {
    return ended_stall_duration_.value_or(get_no_progress_duration());
  }
  ProgressSummary get_summary() const;
  const std::optional<Phase>& get_phase() const { return phase_; }
  bool has_repeated_lines() const { return has_repeated_; }
  /// Returns whether the run printed in the second half of the current no-progress period.
  bool has_only_repeated_output() const {
    return last_output_ - last_progress_ > get_no_progress_duration() / 2;
  }
  bool is_stopped() const { return is_stopped_; }
  Duration get_time_stopped() const { return std::chrono::floor<Duration>(time_stopped_); }
  Duration get_time_stopped_since_progress() const { return get_time_stopped() - stopped_before_progress_; }
  Duration get_time_suspended() const { return std::chrono::floor<Duration>(time_suspended_); }

 private:
  void process_mpi_calls(const CallProgress& calls, uint64_t& previous_count);
  void record_output(OutputProgress output_progress);
  void record_progress(Duration time);
  void attribute_output(OutputWriter writer);

  const analysis::Rules& rules_;
  const TimeSource& time_source_;
  OutputClassifier initial_classifier_;
  OutputClassifier output_classifier_;
  std::map<std::string, OutputClassifier> source_classifiers_;
  std::optional<Phase> phase_;
  std::optional<Duration> heartbeat_timeout_;

  Clock::time_point last_tick_ = time_source_.now();
  Clock::duration active_time_{};
  Clock::duration time_stopped_{};
  Clock::duration time_suspended_{};
  Clock::duration time_to_exclude_{};
  bool is_stopped_ = false;
  uint64_t progress_count_ = 0;
  uint64_t completed_call_count_ = 0;
  uint64_t local_mpi_count_ = 0;
  uint64_t remote_mpi_count_ = 0;
  Duration last_progress_{};
  Duration last_repeat_{};
  Duration last_output_{};
  bool has_repeated_ = false;
  Duration stopped_before_progress_{};
  Duration last_partial_line_check_{};
  NoProgressHistory history_;
  NoProgressHistory history_at_last_poll_;
  WriterClassifier writer_classifier_;
  Duration last_poll_time_{};
  OutputWriter last_poll_writer_ = OutputWriter::none;
  /// While this is set, a new line counts as progress only once a poll attributes it to another thread.
  bool is_timer_thread_writing_ = false;
  std::optional<Duration> unattributed_line_time_;
  Duration last_timer_output_{};
  std::optional<Duration> ended_stall_duration_;
  std::optional<Duration> last_light_activity_;
  std::optional<Duration> last_heavy_activity_;
  /// The bytes that the run has read and written, less the output that hangtrap received; and the maximum of
  /// that value.
  int64_t other_io_bytes_ = 0;
  int64_t max_other_io_bytes_ = 0;
};

}  // namespace hangtrap::watchdog
