#include "cli/reproducer_factory.hpp"

#include <filesystem>

#include "evidence/decision_log.hpp"
#include "harness/plan/scenario_catalog.hpp"
#include "harness/plan/stored_plan.hpp"
#include "reproducer/recording_reproducer_builder.hpp"
#include "reproducer/scenario_reproducer_builder.hpp"

namespace hangtrap::cli {

std::unique_ptr<reproducer::ReproducerBuilder> create_reproducer_builder(
    const std::string& input_path, const reports::ReportData& report_data,
    const reports::FindingDetails& finding, reproducer::KernelMode kernel_mode) {
  const std::string& scenario_name = report_data.campaign->scenario;
  if (scenario_name.empty()) {
    log_decision("reproducer", "generating from the recording {}", finding.recording_file);
    return std::make_unique<reproducer::RecordingReproducerBuilder>(
        OutputDirectory::open(std::filesystem::absolute(input_path)), report_data, finding, kernel_mode);
  }
  log_decision("reproducer", "generating from the scenario {}", scenario_name);
  // Paths in redacted data can refer to another machine, and must not select a local file.
  std::optional<std::string> working_directory;
  if (!report_data.is_redacted)
    working_directory =
        harness::load_working_directory(OutputDirectory::open(input_path + '/' + finding.subdirectory));
  return std::make_unique<reproducer::ScenarioReproducerBuilder>(
      report_data, finding, harness::find_scenario(scenario_name),
      harness::get_scenario_directory() + "source", working_directory);
}

}  // namespace hangtrap::cli
