#include "harness/plan/scenario_catalog.hpp"

#include <future>

#include "evidence/json.hpp"
#include "evidence/quoting.hpp"
#include "os/process/environment.hpp"
#include "os/process/helper_process.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration scenario_check_timeout = 20s;

ScenarioAvailability check_scenario_readiness(const Scenario& scenario) {
  if (!scenario.is_built) return {false, "hangtrap was built without " + scenario.runtime};
  const auto output = os::run_helper(
      {get_scenario_directory() + scenario.name, {scenario.name, "--check"}, os::get_current_environment()},
      make_deadline(scenario_check_timeout), os::MiB, os::CapturedStreams::output_and_errors);
  if (!output) return {false, output.error().message()};
  if (output->succeeded) return {true};
  if (output->timed_out)
    return {false, "its runtime did not start within " + format_duration(scenario_check_timeout)};
  const std::string message =
      find_missing_loader_message(output->text, scenario).value_or(extract_result_message(output->text));
  return {false, message.empty() ? "its runtime crashed or did not load" : message};
}

}  // namespace

std::string get_scenario_directory() {
  return os::get_installation_directory() + "/scenarios/";
}

std::vector<Scenario> list_installed_scenarios() {
  std::vector<Scenario> scenarios;
  for (const std::string& name : os::list_directory(get_scenario_directory())) {
    if (name.ends_with(".json")) scenarios.push_back(load_json<Scenario>(get_scenario_directory() + name));
  }
  return scenarios;
}

Scenario find_scenario(const std::string& name) {
  std::vector<std::string> names;
  for (const Scenario& entry : list_installed_scenarios()) {
    if (entry.name == name) return entry;
    names.push_back(entry.name);
  }
  throw std::runtime_error(
      fmt::format("no such scenario: {}; {} (a command goes after --, and a plan's name ends in .toml)", name,
                  suggest_name(name, names)));
}

std::vector<ScenarioAvailability> check_scenarios(const std::vector<Scenario>& scenarios) {
  std::vector<std::future<ScenarioAvailability>> checks(scenarios.size());
  std::ranges::transform(scenarios, checks.begin(), [](const Scenario& entry) {
    return std::async(std::launch::async, check_scenario_readiness, entry);
  });
  std::vector<ScenarioAvailability> results(checks.size());
  std::ranges::transform(checks, results.begin(),
                         [](std::future<ScenarioAvailability>& entry) { return entry.get(); });
  return results;
}

std::string extract_result_message(std::string_view output) {
  std::string_view message;
  while (!output.empty()) {
    const std::string_view line = os::take_until(output, '\n');
    if (line.starts_with("PASS: ") || line.starts_with("FAIL: ") || line.starts_with("SKIP: "))
      message = line.substr(6, 2000);
  }
  return std::string(message);
}

std::optional<std::string> find_missing_loader_message(std::string_view output, const Scenario& scenario) {
  if (output.find(": " + scenario.loader + ": cannot open shared object file") == std::string_view::npos)
    return std::nullopt;
  return fmt::format("{} is not installed: there is no {}", scenario.runtime, scenario.loader);
}

}  // namespace hangtrap::harness
