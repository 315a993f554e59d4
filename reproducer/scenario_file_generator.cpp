#include "reproducer/scenario_file_generator.hpp"

#include <filesystem>

#include "analysis/redaction/placeholders.hpp"
#include "evidence/quoting.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::reproducer {
namespace {

namespace fs = std::filesystem;

constexpr const char* scenario_readme_template = R"({name}: {about}

With the settings in loop.sh, this happened in {failures} of {runs} runs:
  {summary}

  ./build.sh    needs only a C++17 compiler, and {runtime}'s headers and loader
  ./loop.sh     runs it until it fails or hangs; the last run's output is in run.log

The program is {source}. It prints a line before each step, checks every status and verifies its results.
)";

/// Adds `source` and, recursively, every header that it includes in quotes.
void add_source(std::vector<NamedFile>& files, const fs::path& root, const fs::path& source) {
  if (std::ranges::count(files, source.string(), &NamedFile::name) != 0) return;
  const std::string text = os::read_whole_file(root / source, os::MiB);
  files.push_back({source, text});
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = os::take_until(rest, '\n');
    if (os::take_until(line, '"') == "#include ")
      add_source(files, root, (source.parent_path() / os::take_until(line, '"')).lexically_normal());
  }
}

fs::path find_scenario_source(const Scenario& scenario, const fs::path& root) {
  for (const std::string& runtime : os::list_directory(root)) {
    if (fs::path source = fs::path(runtime) / (scenario.name + ".cpp"); fs::exists(root / source))
      return source;
  }
  throw std::runtime_error(fmt::format("the source of {} is not in {}", scenario.name, root.string()));
}

struct ScenarioArguments {
  std::string shell_arguments;
  std::string omission_notes;
};

ScenarioArguments build_scenario_arguments(const ScenarioFailure& failure) {
  ScenarioArguments parameters;
  for (const ConfigurationValue& configuration_value : failure.conditions.configuration.values) {
    if (failure.scenario.find_parameter(configuration_value.name) == nullptr) continue;
    if (analysis::contains_placeholder(configuration_value.value) ||
        (configuration_value.name == "kernel" && !configuration_value.value.empty() && !failure.has_inputs)) {
      parameters.omission_notes += "The sender's value of " + configuration_value.name +
                                   "= is omitted, so the failure may not reproduce.\n";
    } else {
      parameters.shell_arguments +=
          (parameters.shell_arguments.empty() ? "" : " ") +
          quote_for_shell(configuration_value.name + '=' + configuration_value.value);
    }
  }
  return parameters;
}

}  // namespace

std::vector<NamedFile> generate_scenario_reproducer(const ScenarioFailure& failure,
                                                    const std::string& source_directory) {
  using fmt::arg;
  const Scenario& scenario = failure.scenario;
  const std::string source = find_scenario_source(scenario, source_directory);
  const ScenarioArguments parameters = build_scenario_arguments(failure);
  std::vector<NamedFile> files = generate_shell_scripts(
      {scenario.name, scenario.runtime, source, scenario.flags, parameters.shell_arguments},
      failure.conditions);
  files.insert(files.begin(),
               {"README.txt", fmt::format(fmt::runtime(scenario_readme_template), arg("name", scenario.name),
                                          arg("about", scenario.description),
                                          arg("failures", failure.conditions.failure_count),
                                          arg("runs", failure.conditions.run_count),
                                          arg("summary", escape_unprintable(failure.summary)),
                                          arg("runtime", scenario.runtime), arg("source", source)) +
                                  parameters.omission_notes});
  add_source(files, source_directory, source);
  return files;
}

}  // namespace hangtrap::reproducer
