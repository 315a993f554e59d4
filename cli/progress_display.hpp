#pragma once

#include "harness/campaign/campaign_context.hpp"

namespace hangtrap::cli {

/// Shows campaign progress: one status line that is updated in place on a terminal, or periodic plain lines
/// otherwise. If the reader of stderr stalls, lines are dropped so that the watchdog is not blocked.
class ProgressDisplay : public harness::CampaignObserver {
 public:
  enum class Detail { all, status_only };

  /// Stacks that cannot be stored are printed to `evidence_stream`.
  explicit ProgressDisplay(Detail detail, int evidence_stream = STDERR_FILENO);
  ~ProgressDisplay() override { clear_status(); }

  void on_progress(const harness::CampaignProgress& progress) override;
  void on_suspect_run(const Run& run, const Snapshot* stall_snapshot,
                      const watchdog::TerminationForecast& forecast) override;
  void on_message(const Run& run, const std::string& message) override;
  void on_unstored_evidence(const Run& run, const Snapshot* snapshot, const std::string& message) override;
  void on_run_finished(const Run& run, const Snapshot* snapshot) override;
  std::string format_summary(const Run& run, const Snapshot* snapshot) const override;

  void print_message(const std::string& message);
  /// Erases the status line before other output is printed.
  void clear_status();

 private:
  std::string format_status(const harness::CampaignProgress& progress) const;
  bool should_print_topic(const std::string& topic);
  void print_run_message(const Run& run, const std::string& message);

  Detail detail_;
  int evidence_stream_;
  bool is_status_visible_ = false;
  bool is_terminal_;
  Clock::time_point start_time_ = Clock::now();
  Deadline next_status_time_;
  std::map<std::string, int> message_counts_;
};

}  // namespace hangtrap::cli
