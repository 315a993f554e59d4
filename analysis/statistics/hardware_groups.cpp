#include "analysis/statistics/hardware_groups.hpp"

namespace hangtrap::analysis {

void HardwareStatistics::select_hardware(const JournalHeader& header) {
  current_results_.clear();
  const std::pair<HardwareGroupKind, std::string_view> names[] = {
      {HardwareGroupKind::architecture, header.architecture},
      {HardwareGroupKind::gpu, header.gpu},
      {HardwareGroupKind::node, header.node}};
  for (const auto& [kind, name] : names) {
    if (!name.empty())
      current_results_.push_back(
          &results_[kind].try_emplace(std::string(name), configuration_count_).first->second);
  }
}

void HardwareStatistics::add_run(const Run& run) {
  if (run.outcome == Outcome::skip) return;
  for (std::vector<ConfigurationResult>* item : current_results_) (*item)[run.configuration].add_run(run);
}

std::vector<HardwareGroup> HardwareStatistics::list_groups() const {
  std::vector<HardwareGroup> groups;
  for (const auto& [kind, by_name] : results_) {
    for (auto item = by_name.begin(); by_name.size() > 1 && item != by_name.end(); ++item) {
      HardwareGroup& group = groups.emplace_back(HardwareGroup{kind});
      (kind == HardwareGroupKind::node ? static_cast<std::string&>(group.node) : group.name) = item->first;
      for (const ConfigurationResult& result : item->second) group.rate += result.rate;
    }
  }
  return groups;
}

std::vector<FactorEffect> HardwareStatistics::find_group_effects() const {
  std::vector<FactorEffect> effects;
  uint32_t level_offset = 0;
  for (const auto& [kind, by_name] : results_) {
    if (by_name.size() < 2) continue;
    std::vector<Configuration> cells;
    std::vector<ConfigurationResult> results;
    uint32_t level = 0;
    for (const auto& entry : by_name) {
      for (uint32_t index = 0; index < configuration_count_; ++index)
        cells.push_back({{level, index}}), results.push_back(entry.second[index]);
      ++level;
    }
    for (FactorEffect& effect : find_effects(cells, results, 1)) {
      // Omit a GPU model's effect if it duplicates that of its architecture.
      const bool is_duplicate = kind == HardwareGroupKind::gpu &&
                                std::ranges::any_of(effects, [&](const FactorEffect& other_effect) {
                                  return other_effect.outcome == effect.outcome &&
                                         other_effect.with.run_count == effect.with.run_count &&
                                         other_effect.with.failure_count == effect.with.failure_count;
                                });
      for (uint32_t& item : effect.levels) item += level_offset;
      if (!is_duplicate) effects.push_back(std::move(effect));
    }
    level_offset += level;
  }
  return effects;
}

}  // namespace hangtrap::analysis
