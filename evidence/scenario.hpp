#pragma once

#include <algorithm>

#include "evidence/classified_text.hpp"
#include "evidence/reflection.hpp"
#include "evidence/units.hpp"

// What a scenario prints for --describe.
namespace hangtrap {

/// `shrink` can reduce counts and sizes. Files and texts are user data.
BOOST_DEFINE_ENUM_CLASS(ValueKind, choice, count, size, file, text)

struct ScenarioParameter {
  ValueKind kind = ValueKind::choice;
  SystemText name;
  SystemText description;
  SystemText default_value;
  /// A regular expression that matches the valid values.
  SystemText value_pattern;
  /// A description of the valid values, for error messages.
  SystemText value_description;
};
BOOST_DESCRIBE_STRUCT(ScenarioParameter, (),
                      (kind, name, description, default_value, value_pattern, value_description))
HANGTRAP_STORED_NAME(&ScenarioParameter::description, "about")
HANGTRAP_STORED_NAME(&ScenarioParameter::default_value, "preset")
HANGTRAP_STORED_NAME(&ScenarioParameter::value_pattern, "accepts")
HANGTRAP_STORED_NAME(&ScenarioParameter::value_description, "expects")

struct Scenario {
  SystemText name;
  SystemText description;
  SystemText runtime;
  /// The runtime's library, and the compiler's flags for it.
  SystemText loader;
  SystemText flags;
  /// False if the build lacked the runtime.
  bool is_built = true;
  /// The hang timeout that applies until one has been learned from passing runs.
  Duration stall_timeout{};
  bool drill = false;
  std::vector<ScenarioParameter> parameters;

  /// Returns null if there is no parameter called `parameter_name`.
  const ScenarioParameter* find_parameter(const std::string& parameter_name) const {
    const auto found = std::ranges::find(parameters, parameter_name, &ScenarioParameter::name);
    return found != parameters.end() ? &*found : nullptr;
  }
};
BOOST_DESCRIBE_STRUCT(Scenario, (),
                      (name, description, runtime, loader, flags, is_built, stall_timeout, drill, parameters))
HANGTRAP_STORED_NAME(&Scenario::description, "about")
HANGTRAP_STORED_NAME(&Scenario::stall_timeout, "stall")

struct ScenarioAvailability {
  bool can_run = false;
  SettingText unavailable_reason;
};

}  // namespace hangtrap
