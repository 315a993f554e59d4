#include "harness/plan/configuration_matrix.hpp"

#include <fmt/format.h>

#include "analysis/redaction/private_values.hpp"
#include "analysis/redaction/secrets.hpp"
#include "capture/system/identity.hpp"
#include "evidence/gpu_names.hpp"
#include "evidence/placeholders.hpp"
#include "evidence/quoting.hpp"
#include "harness/launchers/container_clients.hpp"
#include "harness/launchers/ssh/launch_command.hpp"
#include "harness/run/run_input.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"

namespace hangtrap::harness {
namespace {

constexpr size_t max_configuration_count = 1000;
constexpr unsigned max_job_count = 128;

const ScenarioParameter* find_scenario_parameter(const std::optional<Scenario>& scenario,
                                                 const std::string& name) {
  return scenario ? scenario->find_parameter(name) : nullptr;
}

/// A command's own {chaos} placeholder takes precedence.
bool is_chaos_assignment(const std::vector<std::string>& command, const Assignment& assignment) {
  return assignment.name == chaos_setting_name && !accepts_parameter(std::nullopt, command, assignment.name);
}

ConfigurationValue make_configuration_value(const Plan& plan, const std::optional<Scenario>& scenario,
                                            const Assignment& assignment, size_t level = 0) {
  if (is_chaos_assignment(plan.command, assignment))
    return {ValueRole::scenario_parameter, assignment.name, get_public_chaos_value(assignment.value)};
  const ScenarioParameter* parameter = find_scenario_parameter(scenario, assignment.name);
  const bool is_builtin_value =
      parameter != nullptr && ((parameter->kind != ValueKind::file && parameter->kind != ValueKind::text) ||
                               assignment.value.empty());
  const ValueRole role = !assignment.is_variable()
                             ? (is_builtin_value ? ValueRole::scenario_parameter : ValueRole::argument)
                         : is_gpu_variable(assignment.get_variable_name()) ? ValueRole::gpu_variable
                                                                           : ValueRole::other_variable;
  const bool is_secret = assignment.is_variable() && !assignment.unsets &&
                         analysis::is_secret(assignment.get_variable_name(), assignment.value);
  return {role, assignment.name, is_secret ? fmt::format("<secret {}>", level + 1) : assignment.value};
}

ResolvedConfiguration resolve_configuration(const Plan& plan, const std::optional<Scenario>& scenario,
                                            std::vector<uint32_t> levels) {
  ResolvedConfiguration resolved{{.environment = plan.environment}, plan.settings, {std::move(levels)}};
  std::vector<ConfigurationValue>& values = resolved.configuration.values;
  for (const Factor& factor : plan.factors) {
    const uint32_t index = resolved.configuration.levels[values.size()];
    const FactorLevel& level = factor.levels[index];
    const bool sets_only_gpu_variables = std::ranges::all_of(level.assignments, [](auto& entry) {
      return entry.is_variable() && is_gpu_variable(entry.get_variable_name());
    });
    values.push_back(
        factor.has_named_levels
            ? ConfigurationValue{sets_only_gpu_variables ? ValueRole::gpu_variable : ValueRole::argument,
                                 factor.name, level.label}
            : make_configuration_value(plan, scenario, level.assignments.at(0), index));
    for (const Assignment& entry : level.assignments) {
      std::erase_if(resolved.assignments,
                    [&](const Assignment& earlier) { return earlier.name == entry.name; });
      resolved.assignments.push_back(entry);
    }
  }
  const auto add_value = [&](const Assignment& entry) {
    if (std::ranges::none_of(values,
                             [&](const ConfigurationValue& existing) { return existing.name == entry.name; }))
      values.push_back(make_configuration_value(plan, scenario, entry));
  };
  std::vector<std::string>& arguments = resolved.command.arguments;
  if (scenario) arguments.push_back(scenario->name);
  for (const Assignment& entry : resolved.assignments) {
    add_value(entry);
    entry.apply_to(resolved.command.environment);
    if (is_chaos_assignment(plan.command, entry)) {
      resolved.chaos = parse_chaos_setting(entry.value);
    } else if (scenario && !entry.is_variable()) {
      arguments.push_back(entry.name + '=' + entry.value);
    }
  }
  for (const ScenarioParameter& entry : scenario ? scenario->parameters : std::vector<ScenarioParameter>()) {
    if (!entry.default_value.empty()) add_value({entry.name, entry.default_value});
  }
  for (const std::string& argument : plan.command)
    arguments.push_back(expand_placeholders(argument, resolved.assignments));
  resolved.configuration.environment = filter_gpu_variables(resolved.command.environment);
  return resolved;
}

analysis::Regex compile_option_pattern(std::string_view option, const std::string& expression) {
  try {
    return analysis::Regex(expression);
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}: {}", option, error.what()));
  }
}

std::vector<std::string> list_plan_variables(const Plan& plan) {
  std::vector<std::string> variables = plan.environment;
  const auto add = [&](const Assignment& entry) {
    if (entry.is_variable() && !entry.unsets)
      variables.push_back(entry.get_variable_name() + '=' + entry.value);
  };
  std::ranges::for_each(plan.settings, add);
  for (const Factor& factor : plan.factors) {
    for (const FactorLevel& level : factor.levels) std::ranges::for_each(level.assignments, add);
  }
  return variables;
}

std::vector<RunOption> list_run_options(const Plan& plan) {
  std::vector<RunOption> options{{"record", plan.record ? "true" : "false"}};
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) options.push_back({SystemText(name), value});
  };
  const auto format_seconds = [](std::optional<Duration> duration) {
    return duration ? fmt::format("{}s", Seconds(*duration).count()) : "";
  };
  add("stall", format_seconds(plan.stall));
  add("timeout", format_seconds(plan.timeout));
  add("progress", plan.progress);
  for (const std::string& entry : plan.fail_on) add("fail_on", entry);
  add("input", plan.input);
  for (const std::string& entry : plan.rule_files) add("rules", entry);
  for_each_field(plan.hooks, [&](std::string_view name, const std::string& script) {
    if (name != "on_finding") add(name, script);
  });
  return options;
}

void check_run_input(const std::string& path) {
  const auto file = open_run_input(path);
  if (!file && file.error() == std::errc::invalid_argument)
    throw std::runtime_error("--input: " + path +
                             " is not a regular file; each run must be able to read it from the start");
  if (!file) throw std::system_error(file.error(), "--input: cannot read " + path);
}

}  // namespace

bool accepts_parameter(const std::optional<Scenario>& scenario, const std::vector<std::string>& command,
                       const std::string& parameter) {
  return find_scenario_parameter(scenario, parameter) != nullptr ||
         std::ranges::any_of(command, [&](const std::string& argument) {
           return argument.find('{' + parameter + '}') != std::string::npos;
         });
}

void check_assignment(const std::optional<Scenario>& scenario, const std::vector<std::string>& command,
                      const Assignment& assignment) {
  if (is_chaos_assignment(command, assignment)) return void(parse_chaos_setting(assignment.value));
  if (assignment.is_variable() || (scenario && !scenario->is_built)) return;
  if (!scenario) {
    if (accepts_parameter(scenario, command, assignment.name)) return;
    throw std::runtime_error(
        fmt::format("the command has no {{{0}}}; for a variable, write env.{0}", assignment.name));
  }
  const ScenarioParameter* parameter = find_scenario_parameter(scenario, assignment.name);
  if (parameter == nullptr) {
    std::vector<std::string> names;
    for (const ScenarioParameter& entry : scenario->parameters) names.push_back(entry.name);
    throw std::runtime_error(fmt::format("{} has no parameter '{}'; {}", scenario->name, assignment.name,
                                         suggest_name(assignment.name, names)));
  }
  if (!analysis::Regex(parameter->value_pattern).matches_fully(assignment.value))
    throw std::runtime_error(fmt::format("{} must be {}, not '{}'", assignment.name,
                                         parameter->value_description, assignment.value));
}

ConfigurationMatrix::ConfigurationMatrix(const Plan& plan) : secrets(list_plan_variables(plan)) {
  if (plan.scenario.empty() == plan.command.empty())
    throw std::runtime_error(
        "run takes a scenario, a plan file with a scenario or command, or -- and a command (see hangtrap run "
        "--help)");
  if (plan.jobs > max_job_count)
    throw std::runtime_error(fmt::format("--jobs exceeds the maximum of {}", max_job_count));
  if (!plan.scenario.empty()) scenario = find_scenario(plan.scenario);
  if (scenario && !scenario->is_built)
    throw std::runtime_error(
        fmt::format("{} is not available: hangtrap was built without {}", scenario->name, scenario->runtime));
  check_run_input(plan.input);
  if (!plan.progress.empty()) progress = compile_option_pattern("--progress", plan.progress);
  for (const std::string& entry : plan.fail_on) {
    if (fail_on.emplace_back(compile_option_pattern("--fail-on", entry)).is_found_in("") &&
        fail_on.back().is_found_in("x"))
      throw std::runtime_error("--fail-on: '" + entry + "' matches every line");
  }
  size_t count = 1;
  for (const Assignment& entry : plan.settings) check_assignment(scenario, plan.command, entry);
  for (const Factor& factor : plan.factors) {
    if ((count *= factor.levels.size()) > max_configuration_count)
      throw std::runtime_error(fmt::format(
          "configuration count exceeds the maximum of {}; reduce the number of --vary or --try values",
          max_configuration_count));
    for (const FactorLevel& level : factor.levels) {
      for (const Assignment& entry : level.assignments) check_assignment(scenario, plan.command, entry);
    }
  }
  for (size_t index = 0; index < count; ++index) {
    std::vector<uint32_t> levels(plan.factors.size());
    for (size_t factor = levels.size(), rest = index; factor-- > 0;
         rest /= plan.factors[factor].levels.size())
      levels[factor] = static_cast<uint32_t>(rest % plan.factors[factor].levels.size());
    resolved_configurations.push_back(resolve_configuration(plan, scenario, std::move(levels)));
    reject_container_client(resolved_configurations.back().command.arguments);
  }
}

void ConfigurationMatrix::locate_executables() {
  for (ResolvedConfiguration& resolved : resolved_configurations) {
    const std::string& name = resolved.command.arguments.at(0);
    const auto executable =
        os::find_executable(scenario ? get_scenario_directory() + name : name, resolved.command.environment);
    if (!executable && executable.error() == std::errc::no_such_file_or_directory)
      throw std::runtime_error("no such command: " + name);
    if (!executable) throw std::system_error(executable.error(), "cannot run " + name);
    resolved.command.executable = *executable;
    for (const Assignment& entry : resolved.assignments) {
      const ScenarioParameter* parameter = find_scenario_parameter(scenario, entry.name);
      // A tools library can also be a name that the dynamic loader looks up.
      const bool is_path = parameter != nullptr && parameter->kind == ValueKind::file &&
                           !entry.value.empty() &&
                           (entry.name != "tools" || entry.value.find('/') != std::string::npos);
      if (const auto file = is_path ? os::open_regular_file(entry.value) : os::FileDescriptor();
          !file.has_value())
        throw std::system_error(file.error(), fmt::format("{}: cannot read {}", entry.name, entry.value));
    }
  }
}

std::vector<Configuration> ConfigurationMatrix::list_configurations() const {
  std::vector<Configuration> list(resolved_configurations.size());
  std::ranges::transform(resolved_configurations, list.begin(), &ResolvedConfiguration::configuration);
  return list;
}

Campaign describe_campaign(const Plan& plan, const ConfigurationMatrix& matrix) {
  Campaign campaign{.hangtrap_version = HANGTRAP_VERSION,
                    .started = get_current_timestamp(),
                    .scenario = SystemText(plan.scenario),
                    .command = {plan.command.begin(), plan.command.end()},
                    .configurations = matrix.list_configurations(),
                    .in_order = plan.in_order,
                    .jobs = plan.jobs,
                    .options = list_run_options(plan)};
  for (RunOption& option : campaign.options) matrix.secrets.mask(option.value);
  for (ProgramText& argument : campaign.command) matrix.secrets.mask(argument);
  for (Configuration& configuration : campaign.configurations) {
    for (ConfigurationValue& entry : configuration.values) matrix.secrets.mask(entry.value);
    for (Variable& entry : configuration.environment) matrix.secrets.mask(entry.value);
  }
  capture::collect_identity(campaign.identity, os::get_current_environment(), ::getuid());
  for (const ResolvedConfiguration& resolved : matrix.resolved_configurations)
    capture::collect_identity(campaign.identity, resolved.command.environment, ::getuid());
  std::vector<ssh::LaunchCommand> commands;
  commands.reserve(matrix.resolved_configurations.size());
  for (const ResolvedConfiguration& resolved : matrix.resolved_configurations)
    commands.push_back({resolved.command.arguments, resolved.command.environment, "."});
  ssh::add_hosts_to_identity(campaign.identity, plan.hosts);
  ssh::add_hosts_to_identity(campaign.identity, ssh::list_mentioned_hosts(commands));
  analysis::PrivateValues private_values;
  private_values.add_environment(list_plan_variables(plan));
  for (const Configuration& configuration : campaign.configurations) {
    for (const Variable& entry : configuration.environment)
      private_values.find_in(entry.value, campaign.identity.private_values);
  }
  return campaign;
}

}  // namespace hangtrap::harness
