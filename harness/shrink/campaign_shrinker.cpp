#include "harness/shrink/campaign_shrinker.hpp"

#include "harness/shrink/trial_series.hpp"

namespace hangtrap::harness {
namespace {

/// Includes the scenario's defaults, and the GPU variables that the campaign inherited from the shell.
std::vector<Assignment> collect_shrinkable_settings(const ConfigurationMatrix& matrix,
                                                    uint32_t configuration) {
  const ResolvedConfiguration& resolved = matrix.resolved_configurations.at(configuration);
  std::vector<Assignment> settings = resolved.assignments;
  const auto add = [&](const std::string& name, const std::string& value) {
    if (std::ranges::count(settings, name, &Assignment::name) == 0) settings.push_back({name, value});
  };
  for (const ConfigurationValue& entry : resolved.configuration.values) {
    if (entry.role == ValueRole::scenario_parameter) add(entry.name, entry.value);
  }
  for (const Variable& entry : resolved.configuration.environment) {
    if (entry.value.find('/') == std::string::npos) add("env." + entry.name, entry.value);
  }
  return settings;
}

}  // namespace

ShrinkResult shrink_campaign(
    const CampaignContext& context, const ShrinkTarget& target, Duration budget,
    const std::function<void(const std::vector<Assignment>&, uint64_t run_count)>& on_trial_start) {
  const Deadline deadline = make_deadline(budget);
  const ConfigurationMatrix matrix(context.plan);
  TrialSeries trials(context, matrix, target.signature, [](const Run&) {});
  ShrinkResult result;
  const auto run_trial = [&](const std::vector<Assignment>& settings, uint64_t run_count) {
    if (Clock::now() >= deadline) return TrialResult{.is_last = true};
    on_trial_start(settings, run_count);
    const TrialSeries::Result trial =
        trials.run_trial({settings, run_count, /*until_failure=*/true, deadline});
    result.directory = trials.ensure_directory();
    result.trial_count = trials.get_trial_count();
    result.stop = trial.stop;
    const bool has_reproduced = trial.rate.failure_count != 0;
    if (has_reproduced) result.smallest_failing_directory = trial.directory;
    return TrialResult{has_reproduced, trial.rate.run_count, trial.other_failure_count,
                       trial.stop != StopReason::done ||
                           (!has_reproduced && trial.rate.run_count + trial.skip_count < run_count)};
  };
  std::vector<Assignment> settings = collect_shrinkable_settings(matrix, target.configuration);
  if (!target.chaos_value.empty()) set_chaos_value(settings, target.chaos_value);
  result.search_result = shrink_settings(std::move(settings), matrix.scenario, target.rate, run_trial);
  return result;
}

}  // namespace hangtrap::harness
