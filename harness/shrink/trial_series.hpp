#pragma once

#include "harness/campaign/campaign_runner.hpp"

namespace hangtrap::harness {

/// Runs variations of a stored campaign, each as a campaign in a subdirectory of it. The watchdog of each
/// trial starts with what the earlier runs have shown.
class TrialSeries {
 public:
  struct Request {
    std::vector<Assignment> settings;
    uint64_t run_count = 0;
    bool until_failure = true;
    Deadline deadline;
  };

  struct Result {
    /// Counts only failures with the series' signature, and no skipped runs.
    analysis::FailureRate rate;
    uint64_t other_failure_count = 0;
    uint64_t skip_count = 0;
    StopReason stop = StopReason::done;
    std::string directory;
  };

  /// `context` holds the original campaign, and must outlive this object. `visit_run` gets each of its runs.
  TrialSeries(const CampaignContext& context, const ConfigurationMatrix& matrix, std::string signature,
              const std::function<void(const Run&)>& visit_run);

  Result run_trial(const Request& request);
  /// Returns the directory of all trials, which the first call creates.
  const std::string& ensure_directory();
  uint64_t get_trial_count() const { return trial_count_; }

 private:
  void load_runs(const OutputDirectory& directory, size_t configuration_count,
                 const std::function<void(const Run&)>& visit_run);
  std::vector<Run> list_calibration_runs() const;

  const CampaignContext& context_;
  const std::string signature_;
  std::string directory_;
  uint64_t trial_count_ = 0;
  uint64_t pass_count_ = 0;
  std::optional<Run> slowest_passing_run_;
  std::vector<Run> stalled_runs_;
};

/// Replaces the value of the setting "chaos" in `settings`.
void set_chaos_value(std::vector<Assignment>& settings, const std::string& value);

}  // namespace hangtrap::harness
