#include "reports/bundle/bundle_writer.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>

#include "cli/input_loading.hpp"
#include "cli/reproducer_factory.hpp"
#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "harness/plan/stored_plan.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "reports/bundle/bundle_evidence.hpp"
#include "reports/bundle/bundle_summary.hpp"

namespace hangtrap::cli {
namespace {

std::optional<reports::Vendor> parse_vendor_name(const std::string& name) {
  const auto vendor = parse_enum<reports::Vendor>(boost::to_lower_copy(name));
  if (!vendor && !name.empty())
    throw std::runtime_error("--vendor: '" + name + "' must be one of amd, intel, nvidia, debian or pytorch");
  return vendor;
}

reports::BundledReproducer try_build_bundled_reproducer(const OutputDirectory& directory,
                                                        const reports::ReportData& report_data) {
  if (report_data.findings.empty()) return {};
  const reports::FindingDetails& finding = report_data.findings.front();
  try {
    if (report_data.campaign->scenario.empty() && finding.recording_file.empty()) return {};
    // Regenerate it, since the copy in the output directory can contain real kernels or the user's edits.
    const auto builder =
        create_reproducer_builder(directory.get_path(), report_data, finding, reproducer::KernelMode::stub);
    return {builder->generate_files(),
            builder->get_verification().value_or(reproducer::Verification{}).summary};
  } catch (const std::exception& error) {
    log_message(std::string("hangtrap: the bundle has no reproducer: ") + error.what());
    return {};
  }
}

/// Returns the environment variables of this process and those stored with each campaign.
std::vector<std::string> list_known_variables(const OutputDirectory& directory) {
  std::vector<std::string> variables = os::get_current_environment();
  for (const OutputDirectory& campaign : directory.list_campaign_directories()) {
    try {
      std::ranges::move(harness::load_stored_environment(campaign), std::back_inserter(variables));
    } catch (const std::exception&) {
      // plan.json is optional here: the evidence has the private values that were recorded at capture time.
    }
  }
  return variables;
}

/// The names that a bundle must redact are in a core's environment, which is beside its arguments.
bool has_core_without_environment(const reports::ReportData& report_data) {
  return report_data.snapshot && !report_data.snapshot->source_cores.empty() &&
         std::ranges::any_of(report_data.snapshot->get_processes(),
                             [](const Process& process) { return process.arguments.empty(); });
}

/// Returns the path of the map file, or an empty string if `directory` is not writable.
std::string store_placeholder_map(const OutputDirectory& directory, const reports::BundleManifest& bundle) {
  std::string path = fmt::format("{}/{}.map.txt", directory.get_path(),
                                 std::filesystem::path(bundle.part_paths.front()).stem().string());
  try {
    os::replace_file(path, bundle.placeholder_map);
    return path;
  } catch (const std::system_error& error) {
    log_message(std::string("hangtrap: ") + error.what());
    return "";
  }
}

}  // namespace

ExitStatus execute_bundle_command(const BundleCommandOptions& options) {
  if (reports::is_bundle(options.input_directory))
    throw std::runtime_error(options.input_directory + " is not an output directory of run, attach or watch");
  const bool exposes_program = options.with_arguments || options.with_output || options.with_dumps;
  if (options.is_private && exposes_program)
    throw std::runtime_error(
        "--private cannot be combined with --with-arguments, --with-output or --with-dumps, which expose "
        "your "
        "program; use --add to attach a file that you have reviewed");
  const OutputDirectory directory = OutputDirectory::open(options.input_directory);
  reports::ReportData report_data = open_report_data(directory.get_path());
  const bool needs_strict_privacy = !options.is_private && has_core_without_environment(report_data);
  if (needs_strict_privacy) {
    const std::string reason = "a core lacks its environment, so its user and host names are unknown";
    if (exposes_program)
      throw std::runtime_error(
          reason + "; its bundle must be --private, without --with-arguments, --with-output or --with-dumps");
    log_message("hangtrap: " + reason + "; the bundle is redacted as with --private");
  }
  const reports::BundleManifest bundle = reports::write_bundle(
      directory, std::move(report_data), load_rule_files({}),
      {.path = options.output_file.empty() ? directory.get_path() + "/bundle.zip" : options.output_file,
       .privacy = options.is_private || needs_strict_privacy ? analysis::PrivacyLevel::strict
                  : options.with_arguments                   ? analysis::PrivacyLevel::with_arguments
                                                             : analysis::PrivacyLevel::standard,
       .vendor = parse_vendor_name(options.vendor),
       .with_output = options.with_output,
       .with_dumps = options.with_dumps,
       .added_paths = options.added_files,
       .environment = list_known_variables(directory),
       .build_reproducer = [&](const reports::ReportData& redacted) {
         return try_build_bundled_reproducer(directory, redacted);
       }});
  log_decision(
      "bundle", "selected vendor {}: {}", bundle.vendor ? get_enum_name(*bundle.vendor) : "none",
      options.vendor.empty() ? "inferred from the first finding and its attribution" : "given by --vendor");
  const std::string map_path = store_placeholder_map(directory, bundle);
  reports::TextWriter writer = make_stdout_writer();
  reports::write_bundle_summary(writer, bundle, map_path);
  print_result(options.print_json ? reports::render_bundle_summary_json(bundle, map_path)
                                  : writer.get_text());
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
