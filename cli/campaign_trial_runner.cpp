#include "cli/campaign_trial_runner.hpp"

#include <filesystem>

#include "cli/input_loading.hpp"
#include "harness/shrink/reproducer_trial.hpp"

namespace hangtrap::cli {

CampaignTrialRunner::CampaignTrialRunner(const OutputDirectory& campaign_directory, harness::Plan plan)
    : interruptions_(set_up_campaign_signals()),
      campaign_directory_(OutputDirectory::open(std::filesystem::absolute(campaign_directory.get_path()))),
      plan_(std::move(plan)),
      working_directory_(plan_),
      display_(ProgressDisplay::Detail::status_only),
      rules_(load_rule_files(plan_.rule_files)),
      context_{plan_, rules_, campaign_directory_, interruptions_, display_} {}

std::string CampaignTrialRunner::create_trial_directory(std::string_view prefix) {
  return harness::create_trial_directory(campaign_directory_, prefix);
}

reproducer::TrialResult CampaignTrialRunner::run_trial(const reproducer::TrialRequest& request) {
  auto [directory, stop_reason] =
      harness::run_program_trial(context_, {.directory = request.directory,
                                            .program = request.program_name,
                                            .configuration = request.configuration_index,
                                            .run_count = request.run_count,
                                            .until_failure = request.until_failure,
                                            .time_limit = request.time_limit,
                                            .stall_timeout = request.stall_timeout});
  return {std::move(directory), stop_reason};
}

}  // namespace hangtrap::cli
