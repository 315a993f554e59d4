#pragma once

#include "harness/campaign/campaign_runner.hpp"

namespace hangtrap::harness {

struct ProgramTrial {
  /// A directory that contains build.sh, which builds `program` there.
  std::string directory;
  std::string program;
  uint32_t configuration = 0;
  uint64_t run_count = 0;
  bool until_failure = false;
  Duration time_limit{};
  Duration stall_timeout{};
};

/// Builds a reproducer and runs it as a campaign in its subdirectory `campaign`, with the variables and hooks
/// of the campaign in `context`. Throws if the build fails.
std::pair<OutputDirectory, StopReason> run_program_trial(const CampaignContext& context,
                                                         const ProgramTrial& trial);

/// Creates the first unused directory NAME-1, NAME-2, ... in `campaign_directory`.
std::string create_trial_directory(const OutputDirectory& campaign_directory, std::string_view name);

}  // namespace hangtrap::harness
