#pragma once

#include "cli/campaign_support.hpp"
#include "reproducer/trial_runner.hpp"

namespace hangtrap::cli {

/// Runs trials with the plan of a stored campaign. While it exists, the process is in that campaign's working
/// directory, and SIGINT and SIGTERM end only the trial.
class CampaignTrialRunner final : public reproducer::TrialRunner {
 public:
  CampaignTrialRunner(const OutputDirectory& campaign_directory, harness::Plan plan);

  std::string create_trial_directory(std::string_view prefix) override;
  reproducer::TrialResult run_trial(const reproducer::TrialRequest& request) override;

  const harness::CampaignContext& get_context() const { return context_; }
  ProgressDisplay& get_display() { return display_; }

 private:
  os::SignalQueue interruptions_;
  /// Made absolute before `working_directory_` is entered.
  OutputDirectory campaign_directory_;
  harness::Plan plan_;
  ScopedPlanDirectory working_directory_;
  ProgressDisplay display_;
  analysis::Rules rules_;
  harness::CampaignContext context_;
};

}  // namespace hangtrap::cli
