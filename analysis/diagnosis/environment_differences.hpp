#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap::analysis {

BOOST_DEFINE_ENUM_CLASS(DifferenceCategory, setting, environment, library, driver, firmware, kernel, machine,
                        package)

/// `first` or `second` is empty if that environment lacks the item.
struct Difference {
  DifferenceCategory category = DifferenceCategory::setting;
  SettingText name;
  SettingText first;
  SettingText second;
};
BOOST_DESCRIBE_STRUCT(Difference, (), (category, name, first, second))
HANGTRAP_STORED_NAME(&Difference::category, "topic")

/// The system state, settings, variables and libraries of a set of runs.
struct RunEnvironment {
  const SystemState* state = nullptr;
  std::vector<ConfigurationValue> values;
  std::vector<Variable> environment;
  std::vector<Module> libraries;
};

std::vector<Difference> diff_environments(const RunEnvironment& first, const RunEnvironment& second);

}  // namespace hangtrap::analysis
