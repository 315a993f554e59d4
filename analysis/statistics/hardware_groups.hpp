#pragma once

#include <map>

#include "analysis/statistics/factor_effects.hpp"

// Node, GPU model and architecture as factors.
namespace hangtrap::analysis {

BOOST_DEFINE_ENUM_CLASS(HardwareGroupKind, architecture, gpu, node)

struct HardwareGroup {
  HardwareGroupKind kind = HardwareGroupKind::node;
  /// Only one of `node` and `name` is set.
  HostText node;
  SystemText name;
  FailureRate rate;
};
BOOST_DESCRIBE_STRUCT(HardwareGroup, (), (kind, node, name, rate))

class HardwareStatistics {
 public:
  explicit HardwareStatistics(size_t configuration_count) : configuration_count_(configuration_count) {}

  /// Attributes the runs added from now on to the hardware in `header`.
  void select_hardware(const JournalHeader& header);
  void add_run(const Run& run);

  /// Returns only the groups of kinds that have more than one.
  std::vector<HardwareGroup> list_groups() const;
  /// The levels of the effects are indexes into list_groups(). Groups are compared only within a
  /// configuration.
  std::vector<FactorEffect> find_group_effects() const;

 private:
  using ResultsByName = std::map<std::string, std::vector<ConfigurationResult>>;

  size_t configuration_count_;
  std::map<HardwareGroupKind, ResultsByName> results_;
  std::vector<std::vector<ConfigurationResult>*> current_results_;
};

}  // namespace hangtrap::analysis
