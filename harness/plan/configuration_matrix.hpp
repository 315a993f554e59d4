#pragma once

#include "analysis/redaction/secrets.hpp"
#include "evidence/campaign.hpp"
#include "harness/chaos/chaos_setting.hpp"
#include "harness/plan/plan.hpp"
#include "harness/plan/scenario_catalog.hpp"
#include "os/process/spawn.hpp"

// Expands a plan into its configurations. An invalid plan throws, with a message that states the cause.
namespace hangtrap::harness {

/// The command and settings of one configuration.
struct ResolvedConfiguration {
  /// The executable is resolved only after the plan's setup hook, which may build it.
  os::Command command;
  /// The plan's settings and those of the factor levels.
  std::vector<Assignment> assignments;
  Configuration configuration;
  ChaosSetting chaos;
};

struct ConfigurationMatrix {
  analysis::KnownSecrets secrets;
  std::optional<Scenario> scenario;
  std::vector<ResolvedConfiguration> resolved_configurations;
  analysis::Regex progress;
  std::vector<analysis::Regex> fail_on;

  explicit ConfigurationMatrix(const Plan& plan);

  void locate_executables();
  std::vector<Configuration> list_configurations() const;
};

bool accepts_parameter(const std::optional<Scenario>& scenario, const std::vector<std::string>& command,
                       const std::string& parameter);
void check_assignment(const std::optional<Scenario>& scenario, const std::vector<std::string>& command,
                      const Assignment& assignment);

Campaign describe_campaign(const Plan& plan, const ConfigurationMatrix& matrix);

}  // namespace hangtrap::harness
