#pragma once

#include "evidence/campaign.hpp"
#include "evidence/output_directory.hpp"

namespace hangtrap::reproducer {

struct TrialRequest {
  /// Contains build.sh, which builds the executable `program_name` there.
  std::string directory;
  std::string program_name;
  /// The configuration of the original campaign whose environment variables the trial gets.
  uint32_t configuration_index = 0;
  uint64_t run_count = 0;
  bool until_failure = false;
  Duration time_limit{};
  Duration stall_timeout{};
};

struct TrialResult {
  /// Contains the evidence of the trial's runs.
  hangtrap::OutputDirectory campaign_directory;
  StopReason stop_reason = StopReason::done;
};

/// Runs reproducers under the watchdog. This layer may not include the harness, so its caller implements
/// this.
class TrialRunner {
 public:
  virtual ~TrialRunner() = default;

  /// Creates the first unused directory `prefix`-N in the original campaign's directory, and returns its
  /// path.
  virtual std::string create_trial_directory(std::string_view prefix) = 0;
  /// Builds the reproducer and runs it as a campaign. Throws if the build fails.
  virtual TrialResult run_trial(const TrialRequest& request) = 0;
};

}  // namespace hangtrap::reproducer
