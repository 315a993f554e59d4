#pragma once

#include <map>

#include "analysis/statistics/campaign_statistics.hpp"
#include "evidence/output_directory.hpp"
#include "harness/plan/configuration_matrix.hpp"
#include "os/process/signals.hpp"
#include "watchdog/termination_forecast.hpp"

namespace hangtrap::harness {

struct CampaignProgress {
  const analysis::CampaignStatistics& statistics;
  /// The number of runs in earlier sessions.
  uint64_t previous_run_count;
  std::optional<uint64_t> planned_run_count;
  Deadline deadline;
  /// By run number.
  const std::map<uint64_t, watchdog::TerminationForecast>& suspect_runs;
};

/// Receives events for a live display. Calls are serialized.
struct CampaignObserver {
  virtual ~CampaignObserver() = default;
  /// Called at least every 100 ms.
  virtual void on_progress(const CampaignProgress& progress) = 0;
  /// Called when a run becomes suspect. `stall_snapshot` is null if the run makes progress but is overdue.
  virtual void on_suspect_run(const Run& run, const Snapshot* stall_snapshot,
                              const watchdog::TerminationForecast& forecast) = 0;
  virtual void on_message(const Run& run, const std::string& message) = 0;
  /// Reports evidence that is not in the output directory. `snapshot` can be null.
  virtual void on_unstored_evidence(const Run& run, const Snapshot* snapshot, const std::string& message) = 0;
  virtual void on_run_finished(const Run& run, const Snapshot* snapshot) = 0;
  /// Unlike the other methods, this one can be called concurrently.
  virtual std::string format_summary(const Run& run, const Snapshot* snapshot) const = 0;
};

struct CampaignContext {
  const Plan& plan;
  const analysis::Rules& rules;
  const OutputDirectory& output_directory;
  os::SignalQueue& interrupt_signals;
  CampaignObserver& observer;
  /// Runs from other campaigns, from which the watchdog estimates its timeouts.
  std::vector<Run> calibration_runs;
  /// If true, the plan's time limit counts from now instead of from the campaign's first run.
  bool restarts_time_limit = false;
  /// A trial of `shrink` or `reproducer --verify`, whose signatures are compared with another campaign's.
  bool is_trial = false;
};

}  // namespace hangtrap::harness
