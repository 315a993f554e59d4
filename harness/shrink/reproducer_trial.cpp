#include "harness/shrink/reproducer_trial.hpp"

#include "harness/campaign/campaign_runner.hpp"
#include "harness/plan/configuration_matrix.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/helper_process.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration trial_build_timeout = 10min;

void build_trial_program(const std::string& directory) {
  const os::HelperOutput output =
      os::run_helper({directory + "/build.sh", {"build.sh"}, os::get_current_environment()},
                     make_deadline(trial_build_timeout), os::MiB, os::CapturedStreams::output_and_errors)
          .value();
  if (output.succeeded) return;
  std::string_view text = os::trim_whitespace(output.text);
  if (const size_t error = text.find("error"); error != std::string_view::npos)
    text.remove_prefix(text.rfind('\n', error) + 1);
  throw std::runtime_error(fmt::format("{}/build.sh failed: {}", directory,
                                       output.timed_out ? "timed out" : os::take_until(text, '\n')));
}

}  // namespace

std::pair<OutputDirectory, StopReason> run_program_trial(const CampaignContext& context,
                                                         const ProgramTrial& trial) {
  build_trial_program(trial.directory);
  const Plan& original = context.plan;
  Plan plan{
      .command = {trial.directory + '/' + trial.program},
      .settings = ConfigurationMatrix(original).resolved_configurations.at(trial.configuration).assignments,
      .runs = trial.run_count,
      .time_limit = trial.time_limit,
      .jobs = original.jobs,
      .until_failure = trial.until_failure,
      .stall = trial.stall_timeout,
      .hooks = original.hooks,
      .sysroot = original.sysroot,
      .rule_files = original.rule_files,
      .directory = original.directory,
      .environment = original.environment};
  std::erase_if(plan.settings, [](const Assignment& setting) { return !setting.is_variable(); });
  plan.hooks.on_finding.clear();
  OutputDirectory directory = OutputDirectory::create(trial.directory + "/campaign");
  const StopReason stop = run_campaign({plan,
                                        context.rules,
                                        directory,
                                        context.interrupt_signals,
                                        context.observer,
                                        {},
                                        /*restarts_time_limit=*/false,
                                        /*is_trial=*/true})
                              .stop_reason;
  return {std::move(directory), stop};
}

std::string create_trial_directory(const OutputDirectory& campaign_directory, std::string_view name) {
  return os::create_numbered_directory(
      [&](unsigned number) { return fmt::format("{}/{}-{}", campaign_directory.get_path(), name, number); });
}

}  // namespace hangtrap::harness
