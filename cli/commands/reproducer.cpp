#include "cli/campaign_trial_runner.hpp"
#include "cli/input_loading.hpp"
#include "cli/reproducer_factory.hpp"
#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "evidence/json_writer.hpp"
#include "harness/plan/stored_plan.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::cli {
namespace {

constexpr Duration default_verification_timeout = 30min;

/// Returns the finding that `selector` selects or, if there are no findings, the first recorded passing run.
const reports::FindingDetails& select_recorded_run(const reports::ReportData& report_data,
                                                   const FindingSelector& selector) {
  if (!report_data.findings.empty() || report_data.recorded_passes.empty() || !selector.signature.empty())
    return select_finding(report_data, selector);
  const reports::FindingDetails& passing_run = report_data.recorded_passes.front();
  log_decision("input", "selected the passing run {}: the campaign has no finding", passing_run.run.number);
  return passing_run;
}

/// Throws if no reproducer can be generated from `report_data` with `options`.
const reports::FindingDetails& select_run_to_reproduce(const reports::ReportData& report_data,
                                                       const ReproducerCommandOptions& options) {
  if (report_data.campaign && !report_data.campaign->scenario.empty()) {
    if (options.use_real_kernels || options.run_count)
      throw std::runtime_error(
          "--real-kernels and --runs apply only to a recorded command, but this campaign ran a scenario");
    return select_finding(report_data, options.finding);
  }
  const reports::FindingDetails& finding = select_recorded_run(report_data, options.finding);
  if (report_data.is_redacted)
    throw std::runtime_error(
        "a bundle has no recording; the reproducer generated from it is in the bundle's reproducer/ "
        "directory");
  if (finding.recording_file.empty())
    throw std::runtime_error(
        "a reproducer requires a scenario or a recording; run the command again with --record");
  return finding;
}

/// The default is never a directory that has files, since the user may have edited an earlier reproducer.
std::string select_reproducer_directory(const reports::ReportData& report_data,
                                        const ReproducerCommandOptions& options) {
  if (!options.output_directory.empty()) return options.output_directory;
  const std::string base_path =
      report_data.is_redacted ? "reproducer"
                              : OutputDirectory::open(options.finding.input_path).get_path() + "/reproducer";
  std::string path = base_path;
  for (unsigned suffix = 2; !os::list_directory(path).empty(); ++suffix)
    path = fmt::format("{}-{}", base_path, suffix);
  return path;
}

std::optional<reproducer::VerificationOptions> make_verification_options(
    const reports::FindingDetails& finding, const ReproducerCommandOptions& options) {
  if (!options.verify) return std::nullopt;
  const auto create_trial_runner = [path = options.finding.input_path + '/' + finding.subdirectory] {
    const OutputDirectory campaign_directory = OutputDirectory::open(path);
    return std::make_unique<CampaignTrialRunner>(campaign_directory, harness::load_plan(campaign_directory));
  };
  return reproducer::VerificationOptions{
      options.run_count, options.time_limit.value_or(default_verification_timeout), create_trial_runner};
}

}  // namespace

ExitStatus execute_reproducer_command(const ReproducerCommandOptions& options) {
  const reports::ReportData report_data = open_report_data(options.finding.input_path);
  const reports::FindingDetails& finding = select_run_to_reproduce(report_data, options);
  const auto builder = create_reproducer_builder(
      options.finding.input_path, report_data, finding,
      options.use_real_kernels ? reproducer::KernelMode::real : reproducer::KernelMode::stub);
  const std::string output_directory = select_reproducer_directory(report_data, options);
  builder->write_and_verify(output_directory, make_verification_options(finding, options));
  if (options.print_json) {
    reproducer::ReproducerJson json = builder->build_json();
    json.format = format_version;
    json.reproducer = output_directory;
    print_result(format_json(json));
  } else {
    reports::TextWriter writer = make_stdout_writer();
    writer.write_line("Reproducer: " + output_directory, reports::Emphasis::bold);
    writer.write_line("  Build and run it: " + quote_path_argument(output_directory + "/loop.sh"));
    builder->write_summary(writer);
    print_result(writer.get_text());
  }
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
