#include "cli/progress_display.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/terminal.hpp"
#include "evidence/quoting.hpp"
#include "os/files/standard_streams.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/summary_text.hpp"

namespace hangtrap::cli {
namespace {

constexpr std::string_view clear_line = "\r\x1b[K";
constexpr int max_message_count_per_topic = 3;
constexpr size_t max_topic_count = 50;
constexpr size_t max_progress_message_length = 1000;

/// Kept short, because the run's output is not drained while a write blocks.
constexpr Duration display_timeout = 1s;

void write_progress_text(std::string_view text) {
  os::write_to_stream(STDERR_FILENO, text, display_timeout);
}

std::string format_whole_seconds(std::chrono::duration<double> time) {
  return format_duration(Duration(std::max(1s, std::chrono::ceil<std::chrono::seconds>(time))));
}

std::string format_forecast(const watchdog::TerminationForecast& forecast) {
  return (forecast.no_progress_duration ? "stalled " + format_whole_seconds(*forecast.no_progress_duration)
                                        : "running " + format_whole_seconds(forecast.run_duration)) +
         (forecast.verdict ? ", terminated in " + format_whole_seconds(forecast.remaining_time) : "");
}

size_t get_terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressDisplay::ProgressDisplay(Detail detail, int evidence_stream)
    : detail_(detail),
      evidence_stream_(evidence_stream),
      is_terminal_(is_terminal(STDERR_FILENO)),
      next_status_time_(make_deadline(is_terminal_ ? 0s : 2s)) {}

void ProgressDisplay::clear_status() {
  if (std::exchange(is_status_visible_, false)) write_progress_text(clear_line);
}

std::string ProgressDisplay::format_status(const harness::CampaignProgress& progress) const {
  const analysis::CampaignStatistics& statistics = progress.statistics;
  const uint64_t result_count = statistics.get_rate().run_count + statistics.count_outcome(Outcome::skip);
  std::string status = progress.planned_run_count
                           ? fmt::format("{}/{} runs", result_count, *progress.planned_run_count)
                           : format_count(statistics.get_run_count(), "run");
  for (const Outcome outcome : list_enumerators<Outcome>()) {
    if (statistics.count_outcome(outcome) != 0)
      status += fmt::format(", {} {}", statistics.count_outcome(outcome), get_enum_name(outcome));
  }
  const std::chrono::duration<double> elapsed = Clock::now() - start_time_;
  std::optional<std::chrono::duration<double>> remaining_time;
  if (progress.deadline != Deadline::max()) remaining_time = progress.deadline - Clock::now();
  if (const auto completed_count =
          static_cast<double>(statistics.get_run_count() - progress.previous_run_count);
      completed_count > 0 && detail_ == Detail::all) {
    if (statistics.get_rate().failure_count != 0)
      status += fmt::format(" ({:.1f}% failed)", 100 * statistics.get_rate().get_value());
    const double runs_per_second = completed_count / elapsed.count();
    status += runs_per_second >= 1 ? fmt::format(" | {:.0f} runs/s", runs_per_second)
                                   : fmt::format(" | {:.0f} runs/h", runs_per_second * 3600);
    if (const auto& planned = progress.planned_run_count)
      remaining_time = std::min(
          remaining_time.value_or(365 * 24h),
          elapsed * static_cast<double>(*planned - std::min(*planned, result_count)) / completed_count);
  }
  if (!progress.suspect_runs.empty()) {
    const auto& [run_number, forecast] = *progress.suspect_runs.begin();
    status += fmt::format(" | run {} {}", run_number, format_forecast(forecast));
  }
  return status + (remaining_time ? fmt::format(" | {} left", format_whole_seconds(*remaining_time))
                                  : fmt::format(" | {} elapsed", format_whole_seconds(elapsed)));
}

void ProgressDisplay::on_progress(const harness::CampaignProgress& progress) {
  if (Clock::now() < next_status_time_) return;
  next_status_time_ = make_deadline(
      is_terminal_ ? Duration(250ms) : std::clamp<Duration>(get_time_since(start_time_) / 2, 10s, 10min));
  const std::string status = format_status(progress);
  is_status_visible_ = is_terminal_;
  write_progress_text(is_terminal_
                          ? fmt::format("{}{}", clear_line, status.substr(0, get_terminal_width() - 1))
                          : status + '\n');
}

void ProgressDisplay::print_message(const std::string& message) {
  clear_status();
  write_progress_text(escape_unprintable(message.substr(0, max_progress_message_length)) + '\n');
  if (is_terminal_) next_status_time_ = Clock::now();
}

bool ProgressDisplay::should_print_topic(const std::string& topic) {
  return detail_ == Detail::all &&
         (message_counts_.size() < max_topic_count || message_counts_.contains(topic)) &&
         message_counts_[topic] < max_message_count_per_topic && ++message_counts_[topic] != 0;
}

void ProgressDisplay::print_run_message(const Run& run, const std::string& message) {
  print_message(run.number != 0 ? fmt::format("run {}: {}", run.number, message) : message);
}

void ProgressDisplay::on_suspect_run(const Run& run, const Snapshot* stall_snapshot,
                                     const watchdog::TerminationForecast& forecast) {
  if (!should_print_topic(stall_snapshot != nullptr ? "stall snapshot " + stall_snapshot->diagnosis->signature
                                                    : "overdue"))
    return;
  print_run_message(run, stall_snapshot != nullptr
                             ? "no progress: " + reports::format_summary(*stall_snapshot)
                             : "still running after " + format_duration(forecast.run_duration));
  print_run_message(
      run, forecast.verdict
               ? fmt::format("will be terminated in {} unless it {}, based on {}",
                             format_whole_seconds(forecast.remaining_time),
                             forecast.verdict->is_no_progress_timeout() ? "makes progress" : "exits",
                             reports::to_string(*forecast.verdict))
               : "will not be terminated while it may be working; --stall or --timeout sets a limit");
}

void ProgressDisplay::on_message(const Run& run, const std::string& message) {
  if (run.number == 0 || should_print_topic(message)) print_run_message(run, message);
}

void ProgressDisplay::on_unstored_evidence(const Run& run, const Snapshot* snapshot,
                                           const std::string& message) {
  clear_status();
  reports::TextWriter writer(reports::ColorMode::plain);
  writer.write_line(fmt::format("run {}: {}", run.number, message));
  if (snapshot != nullptr)
    reports::write_snapshot(writer, *snapshot, reports::ThreadSelection::collapse_idle);
  writer.start_paragraph();
  os::write_to_stream(evidence_stream_, writer.get_text(), display_timeout);
}

void ProgressDisplay::on_run_finished(const Run& run, const Snapshot* snapshot) {
  if (is_failure(run) && should_print_topic(run.signature))
    print_run_message(run, get_enum_name(run.outcome) + ": " + format_summary(run, snapshot));
  if (run.outcome == Outcome::pass && !run.stalls.empty()) on_message(run, "recovered and passed");
}

std::string ProgressDisplay::format_summary(const Run& run, const Snapshot* snapshot) const {
  return reports::format_summary(run, snapshot);
}

}  // namespace hangtrap::cli
