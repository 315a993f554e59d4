#include "reports/model/chaos_statistics.hpp"

namespace hangtrap::reports {

void add_chaos_run(ReportData& report_data, Run& run) {
  constexpr size_t max_reported_inversion_count = 16;
  if (!run.chaos || !has_result(run)) return;
  report_data.delayed_run_count =
      report_data.delayed_run_count.value_or(0) + (run.chaos->delays.empty() ? 0 : 1);
  for (LockOrderInversion& inversion : std::exchange(run.chaos->lock_order_inversions, {})) {
    if (report_data.lock_order_inversions.size() < max_reported_inversion_count)
      report_data.lock_order_inversions.push_back(std::move(inversion));
  }
}

bool has_mixed_chaos(const std::vector<Configuration>& configurations) {
  return std::ranges::any_of(configurations, is_provoked) &&
         !std::ranges::all_of(configurations, is_provoked);
}

std::vector<analysis::FactorEffect> find_unmixed_effects(const std::vector<Configuration>& configurations,
                                                         std::vector<analysis::ConfigurationResult> results) {
  std::vector<analysis::FactorEffect> effects = analysis::find_effects(configurations, results);
  if (!has_mixed_chaos(configurations)) return effects;
  const auto is_chaos_effect = [&](const analysis::FactorEffect& effect) {
    return configurations.front().values[effect.factor].name == chaos_setting_name;
  };
  std::erase_if(effects, std::not_fn(is_chaos_effect));
  bool has_natural_failure = false;
  for (size_t index = 0; index < results.size(); ++index)
    has_natural_failure |= !is_provoked(configurations[index]) && results[index].rate.failure_count != 0;
  for (size_t index = 0; index < results.size(); ++index) {
    if (is_provoked(configurations[index]) == has_natural_failure) results[index] = {};
  }
  std::ranges::remove_copy_if(analysis::find_effects(configurations, results), std::back_inserter(effects),
                              is_chaos_effect);
  return effects;
}

}  // namespace hangtrap::reports
