#pragma once

#include "evidence/scenario.hpp"
#include "reproducer/codegen/shell_scripts.hpp"

namespace hangtrap::reproducer {

struct ScenarioFailure {
  const Scenario& scenario;
  std::string summary;
  FailureConditions conditions;
  /// Whether the user's own kernel file is included. A bundle omits it.
  bool has_inputs = false;
};

/// Returns the scenario's sources from `source_directory`, with scripts that build it and run it with the
/// failing settings.
std::vector<NamedFile> generate_scenario_reproducer(const ScenarioFailure& failure,
                                                    const std::string& source_directory);

}  // namespace hangtrap::reproducer
