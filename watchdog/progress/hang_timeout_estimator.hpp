#pragma once

#include <map>
#include <memory>

#include "analysis/diagnosis/healthy_stacks.hpp"
#include "analysis/rules.hpp"
#include "evidence/campaign.hpp"

// Pure functions that compute when to capture and when to terminate a run. See docs/watchdog.md.
namespace hangtrap::watchdog {

struct TimeoutPolicy {
  analysis::Limits limits;
  std::optional<Duration> stall_timeout;
  std::optional<Duration> run_timeout;
  std::optional<Duration> scenario_timeout;
  /// A verdict is only reported, and terminates nothing.
  bool is_report_only = false;
};

/// Activity of a run since its last progress that does not itself count as progress.
enum class BackgroundActivity { none, light, heavy };

/// How much of a run, on this and other nodes, a snapshot covers. Processes that were not captured may be
/// computing.
enum class SnapshotCoverage {
  none,  ///< The batch system is down; its jobs may still be running.
  partial,
  full
};

/// The observed progress of the current run.
struct ProgressSummary {
  Duration max_no_progress_duration{};
  /// The same after its start-up; empty while it may still be starting.
  std::optional<Duration> max_steady_state_duration;
  /// A run age.
  Duration last_progress_time{};
  /// The run has made progress for long enough that its no-progress durations so far count as healthy.
  bool has_regular_progress = false;
  std::optional<Duration> heartbeat_timeout;
  /// The run keeps repeating a line that is not a non-progress line.
  bool is_repeating_output = false;
  BackgroundActivity background_activity = BackgroundActivity::none;
  SnapshotCoverage coverage = SnapshotCoverage::full;
  /// The no-progress duration at which the last pending timed wait expires.
  std::optional<Duration> timed_wait_end;
};

/// Learns timeouts from the completed runs of one configuration.
class HangTimeoutEstimator {
 public:
  explicit HangTimeoutEstimator(TimeoutPolicy policy) : policy_(policy) {}

  const TimeoutPolicy& get_policy() const { return policy_; }
  void learn_from_run(const Run& run);
  /// `hashes` are from the snapshots of a run that has passed.
  void learn_healthy_stacks(const analysis::StackHashes& hashes);

  uint64_t get_pass_count() const { return pass_count_; }
  const analysis::StackHashes& get_healthy_stacks() const { return *healthy_stacks_; }

  std::optional<Duration> get_healthy_no_progress_duration(const ProgressSummary& progress) const;
  Duration get_snapshot_delay(const ProgressSummary& progress) const;
  /// Returns the no-progress duration at which a run with `diagnosis` is terminated; nullopt if only
  /// --timeout applies.
  std::optional<Verdict> get_hang_timeout(const ProgressSummary& progress, const Diagnosis& diagnosis) const;
  /// Returns the duration at which a run is terminated regardless of its progress.
  std::optional<Verdict> get_overdue_timeout() const;

  /// These two return the no-progress duration and the duration at which a run is so far outside the passing
  /// runs that it counts as a failure if the campaign ends. That takes less evidence than to terminate it.
  std::optional<Verdict> get_stall_failure_threshold(const ProgressSummary& progress,
                                                     const Diagnosis& diagnosis) const;
  std::optional<Verdict> get_duration_failure_threshold() const;

 private:
  struct SignatureHistory {
    uint64_t full_timeout_count = 0;
    uint64_t consecutive_short_timeout_count = 0;
    bool recovered = false;
    bool has_outlasted_timed_wait = false;
  };
  std::optional<Verdict> get_base_timeout(const ProgressSummary& progress) const;
  Duration get_few_passes_timeout() const;
  BackgroundActivity get_background_activity(const ProgressSummary& progress,
                                             const Diagnosis& diagnosis) const;

  TimeoutPolicy policy_;
  uint64_t pass_count_ = 0;
  /// The following are over the passing runs.
  Duration max_run_duration_{};
  Duration max_no_progress_duration_{};
  /// The maxima, except that `shutdown_start` is the minimum.
  std::optional<PhaseDurations> phase_durations_;
  /// Shared, since every run gets a copy of the estimator.
  std::shared_ptr<const analysis::StackHashes> healthy_stacks_ = std::make_shared<analysis::StackHashes>();
  bool repeats_output_when_healthy_ = false;
  std::map<std::string, SignatureHistory> signatures_;
};

}  // namespace hangtrap::watchdog
