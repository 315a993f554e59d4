#include "reports/bundle/bundle_evidence.hpp"

#include <filesystem>

#include "evidence/json_serialization.hpp"
#include "reports/bundle/sha256.hpp"
#include "reports/bundle/zip.hpp"

namespace hangtrap::reports {
namespace {

void require_valid_evidence(bool condition, const char* error_message) {
  if (!condition) throw std::runtime_error(std::string("the bundle is damaged: ") + error_message);
}

void check_hints(const std::vector<analysis::Hint>& hints) {
  for (const analysis::Hint& hint : hints)
    require_valid_evidence(!hint.libraries.empty(), "a hint names no library");
}

void check_campaign(const ReportData& report_data) {
  const size_t configuration_count = report_data.campaign->configurations.size();
  const auto is_valid_rate = [](analysis::FailureRate rate) {
    return rate.failure_count <= rate.run_count && rate.run_count < uint64_t{1} << 40;
  };
  require_valid_evidence(report_data.results.size() == configuration_count && is_valid_rate(report_data.rate),
                         "the results do not match the configurations");
  for (const analysis::ConfigurationResult& result : report_data.results)
    require_valid_evidence(
        is_valid_rate(result.rate) && result.failures.empty() == (result.rate.failure_count == 0),
        "a failure rate is invalid");
  for (const analysis::GpuResult& gpu_result : report_data.results_by_gpus)
    require_valid_evidence(is_valid_rate(gpu_result.rate), "a failure rate is invalid");
  for (const analysis::HardwareGroup& hardware_group : report_data.hardware_groups)
    require_valid_evidence(is_valid_rate(hardware_group.rate), "a failure rate is invalid");
  for (const analysis::FactorEffect& effect : report_data.hardware_effects)
    require_valid_evidence(
        !effect.levels.empty() && std::ranges::max(effect.levels) < report_data.hardware_groups.size(),
        "an effect has no valid hardware group");
  for (const auto* finding_list : {&report_data.findings, &report_data.stalls}) {
    for (const FindingDetails& finding : *finding_list) {
      require_valid_evidence(
          finding.run.configuration < configuration_count && !finding.configuration_counts.empty(),
          "a finding has no configuration");
      check_hints(finding.hints);
      for (const ConfigurationRunCount& configuration_runs : finding.configuration_counts)
        require_valid_evidence(
            configuration_runs.configuration < configuration_count &&
                (finding.stall || configuration_runs.run_count <=
                                      report_data.results[configuration_runs.configuration].rate.run_count),
            "a finding has too many runs");
      for (const analysis::RunSummary& run : finding.preceding_runs)
        require_valid_evidence(run.configuration < configuration_count, "a run has no configuration");
    }
  }
  require_valid_evidence(report_data.timeline.slots.size() <= analysis::Timeline::max_slot_count,
                         "the timeline is too long");
}

ReportData parse_report_data(std::string_view text) {
  auto report_data = from_json_text<ReportData>(text);
  require_valid_evidence(report_data.campaign.has_value() != report_data.snapshot.has_value(),
                         "it is neither a campaign nor a snapshot");
  require_valid_evidence(
      report_data.campaign || (report_data.findings.empty() && report_data.stalls.empty() &&
                               report_data.results.empty() && report_data.effects.empty()),
      "a snapshot has findings");
  check_hints(report_data.hints);
  if (report_data.campaign) check_campaign(report_data);
  for_each_snapshot(report_data, [](const Snapshot& snapshot) {
    require_valid_evidence(snapshot.diagnosis.has_value(), "a snapshot has no diagnosis");
  });
  return report_data;
}

}  // namespace

std::string serialize_report_data(const ReportData& report_data) {
  return to_json_line(report_data);
}

bool is_bundle(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) ||
         std::filesystem::exists(path + '/' + evidence_file_name, ignored);
}

ReportData read_bundle(const std::string& path) {
  std::optional<std::string> evidence;
  std::string checksum_list;
  std::map<std::string, std::string> actual_checksums;
  const auto add_file = [&](const std::string& name, std::string content) {
    actual_checksums[name] = compute_sha256_hex(content);
    if (name == checksums_file_name) checksum_list = content;
    if (name == evidence_file_name) evidence = std::move(content);
  };
  const bool is_unpacked = std::filesystem::is_directory(path);
  if (is_unpacked) {
    for (const char* name : {evidence_file_name, checksums_file_name})
      add_file(name, os::read_whole_file(path + '/' + name, 256 * os::MiB));
  } else {
    read_zip(path, add_file);
  }
  try {
    if (!evidence) throw std::runtime_error("not a hangtrap bundle, or not its first part");
    // Parse before verifying the checksums, since a newer format may also store them differently.
    ReportData report_data = parse_report_data(*evidence);
    require_valid_evidence(checksum_list.find(evidence_file_name) != std::string::npos,
                           "it has no checksums");
    for (std::string_view remaining = checksum_list; !remaining.empty();) {
      std::string_view name = os::take_until(remaining, '\n');
      const std::string_view expected_checksum = os::take_until(name, ' ');
      const auto found = actual_checksums.find(std::string(os::trim_whitespace(name)));
      if (found == actual_checksums.end() && !is_unpacked && !name.empty())
        throw std::runtime_error(
            fmt::format("the bundle is damaged: {} is missing", os::trim_whitespace(name)));
      if (found != actual_checksums.end() && found->second != expected_checksum)
        throw std::runtime_error("the bundle is damaged: " + found->first + " does not match its checksum");
    }
    return report_data;
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("cannot read {}: {}", path, error.what()));
  }
}

}  // namespace hangtrap::reports
