#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "harness/plan/scenario_catalog.hpp"
#include "reports/json/json_output.hpp"

namespace hangtrap::cli {

ExitStatus execute_scenarios_command(const ScenariosCommandOptions& options) {
  const std::vector<Scenario> installed = harness::list_installed_scenarios();
  const std::vector<ScenarioAvailability> availability = harness::check_scenarios(installed);
  reports::TextWriter writer = make_stdout_writer();
  for (size_t index = 0; index < installed.size(); ++index) {
    const Scenario& scenario = installed[index];
    writer.start_paragraph();
    writer.write_line(
        fmt::format("{}{}{}", scenario.name, scenario.description.empty() ? "" : ": ", scenario.description),
        reports::Emphasis::bold);
    writer.write_line(availability[index].can_run
                          ? "  Can run here"
                          : "  Cannot run here: " + availability[index].unavailable_reason,
                      availability[index].can_run ? reports::Emphasis::none : reports::Emphasis::dim);
    for (const ScenarioParameter& parameter : scenario.parameters)
      writer.write_line(fmt::format("  {:<18} {} ({})", parameter.name + '=' + parameter.default_value,
                                    parameter.description, parameter.value_description));
  }
  if (installed.empty())
    writer.write_line("No scenarios: the scenarios/ directory next to the hangtrap executable is missing.");
  print_result(options.print_json ? reports::render_scenarios_json(installed, availability)
                                  : writer.get_text());
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
