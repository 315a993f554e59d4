#include "reproducer/scenario_reproducer_builder.hpp"

#include <filesystem>

#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/helper_process.hpp"
#include "reports/text/finding_text.hpp"
#include "reproducer/codegen/delay_source.hpp"
#include "reproducer/scenario_file_generator.hpp"

namespace hangtrap::reproducer {
namespace {

/// The scripts run in the reproducer's directory. Rewrites the file parameters in `configuration` to be valid
/// there, and returns a copy of the user's kernel file, if any.
std::vector<NamedFile> collect_input_files(Configuration& configuration, const Scenario& scenario,
                                           const std::string& working_directory) {
  std::vector<NamedFile> files;
  for (ConfigurationValue& configuration_value : configuration.values) {
    const ScenarioParameter* parameter = scenario.find_parameter(configuration_value.name);
    const bool is_file = parameter != nullptr && parameter->kind == ValueKind::file;
    const std::filesystem::path path =
        std::filesystem::path(working_directory) / std::string(configuration_value.value);
    if (!is_file || !std::filesystem::is_regular_file(path)) continue;
    configuration_value.value = path.string();
    if (configuration_value.name != "kernel") continue;
    files.push_back({"input/" + path.filename().string(), os::read_whole_file(path, 1024 * os::MiB)});
    configuration_value.value = files.back().name;
  }
  return files;
}

}  // namespace

ScenarioReproducerBuilder::ScenarioReproducerBuilder(const reports::ReportData& report_data,
                                                     const reports::FindingDetails& finding,
                                                     const Scenario& scenario,
                                                     const std::string& source_directory,
                                                     const std::optional<std::string>& working_directory)
    : finding_(finding) {
  if (!scenario.is_built) throw std::runtime_error("hangtrap was built without " + scenario.runtime);
  const FailureConditions conditions = get_failure_conditions(
      report_data, finding, reports::find_worst_configuration(report_data, finding).configuration,
      scenario.stall_timeout);
  Configuration configuration = conditions.configuration;
  if (working_directory) files_ = collect_input_files(configuration, scenario, *working_directory);
  has_input_files_ = !files_.empty();
  const ScenarioFailure failure{
      scenario,
      reports::format_summary(finding),
      {configuration, conditions.failure_count, conditions.run_count, conditions.hang_timeout},
      working_directory.has_value()};
  std::ranges::move(generate_scenario_reproducer(failure, source_directory), std::back_inserter(files_));
  add_delay_source(files_, finding);
}

void ScenarioReproducerBuilder::run_verification(const std::string& output_directory,
                                                 const VerificationOptions& options) {
  const os::HelperOutput output =
      os::run_helper({output_directory + "/loop.sh", {"loop.sh"}, os::get_current_environment()},
                     make_deadline(options.time_limit), os::MiB, os::CapturedStreams::output_and_errors)
          .value();
  const LoopScriptResult loop_result(output.text);
  const std::string result = output.timed_out
                                 ? "no failure within " + hangtrap::format_duration(options.time_limit)
                                 : loop_result.message;
  const bool is_verified = !output.timed_out && loop_result.matches_outcome(finding_.run);
  const char* verdict = is_verified              ? "Verified"
                        : loop_result.has_failed ? "Not verified; it failed in a different way"
                                                 : "Not verified";
  verification_ = Verification{is_verified, fmt::format("{}: {}", verdict, result), result};
}

void ScenarioReproducerBuilder::describe_contents(reports::TextWriter& writer) const {
  if (has_input_files_) writer.write_line("  It contains a copy of your kernel file, in input/");
}

}  // namespace hangtrap::reproducer
