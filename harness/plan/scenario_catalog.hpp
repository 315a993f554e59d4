#pragma once

#include "evidence/scenario.hpp"

// The scenarios that are installed beside the program.
namespace hangtrap::harness {

std::string get_scenario_directory();
std::vector<Scenario> list_installed_scenarios();
/// Throws if no scenario is called `name`.
Scenario find_scenario(const std::string& name);

/// Runs all `scenarios` with --check, in parallel and with a timeout.
std::vector<ScenarioAvailability> check_scenarios(const std::vector<Scenario>& scenarios);

/// Returns the text after the last "PASS: ", "FAIL: " or "SKIP: " in `output`; empty if there is none.
std::string extract_result_message(std::string_view output);

/// Returns the skip reason if `output` shows that the loader library of the scenario's runtime is not
/// installed.
std::optional<std::string> find_missing_loader_message(std::string_view output, const Scenario& scenario);

}  // namespace hangtrap::harness
