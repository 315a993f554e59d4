#include "reports/model/finding_loader.hpp"

#include <filesystem>

#include "analysis/diagnosis/fault_attribution.hpp"
#include "evidence/gpu_cores.hpp"
#include "evidence/json.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t output_tail_size = 8 * os::KiB;

bool is_existing_path(const std::string& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

std::string read_file_tail(const std::string& path) {
  const auto file = os::open_regular_file(path);
  if (!file) return {};
  const uint64_t size = std::filesystem::file_size(path);
  const auto text = os::read_at(file->get(), size - std::min(size, output_tail_size), output_tail_size);
  return text ? *text : std::string();
}

}  // namespace

Snapshot load_diagnosed_snapshot(const std::string& file) {
  Snapshot snapshot = load_snapshot(file);
  if (!snapshot.diagnosis) snapshot.diagnosis.emplace();
  snapshot.diagnosis->attribution = analysis::attribute_fault(snapshot, *snapshot.diagnosis);
  return snapshot;
}

namespace {

Attribution attribute_finding(const FindingDetails& finding, const Campaign& campaign) {
  if (!finding.snapshot || finding.snapshot->drill || is_gpu_fault(finding.run)) return Attribution::unknown;
  const Attribution stack_attribution = finding.snapshot->diagnosis->attribution;
  if (campaign.scenario.empty()) {
    if (finding.calls && finding.calls->waits_for_unset_event && !finding.snapshot->crash)
      return Attribution::application;
    // The application may have crashed only because it did not handle a runtime error.
    const bool follows_error = finding.snapshot->crash && (!finding.run.runtime_errors.empty() ||
                                                           (finding.calls && !finding.calls->errors.empty()));
    return follows_error ? Attribution::unknown : stack_attribution;
  }
  // A scenario is a correct program, unless it was given the user's own kernel or library.
  const bool has_user_input = std::ranges::count(campaign.configurations[finding.run.configuration].values,
                                                 ValueRole::argument, &ConfigurationValue::role) != 0;
  if (finding.run.outcome == Outcome::hang && !finding.stall && !has_user_input &&
      !finding.snapshot->diagnosis->runtime_signature.empty() &&
      !finding.snapshot->diagnosis->has_tag(HangTag::stopped))
    return Attribution::runtime;
  return stack_attribution == Attribution::application ? Attribution::unknown : stack_attribution;
}

std::optional<Snapshot> try_load_snapshot(const CampaignSource& source, const std::string& file,
                                          std::vector<MissingEvidence>& missing_evidence) {
  try {
    return load_diagnosed_snapshot(file);
  } catch (const std::exception&) {
    add_missing_evidence(missing_evidence, {.item = "a snapshot",
                                            .reason = "its file is missing or damaged",
                                            .location = source.get_report_path(file),
                                            .loss = EvidenceLoss::snapshot});
    return std::nullopt;
  }
}

std::string get_snapshot_file(const OutputDirectory& directory, const analysis::ExampleRun& example) {
  return example.stall_index ? directory.get_stall_path(example.run, *example.stall_index)
                             : directory.get_snapshot_path(example.run);
}

/// Returns the first of the finding's runs whose snapshot can be read, or else its first run.
std::pair<const analysis::ExampleRun*, std::optional<Snapshot>> load_first_snapshot(
    const std::vector<CampaignSource>& sources, const analysis::Finding& finding,
    std::vector<MissingEvidence>& missing_evidence) {
  for (const analysis::ExampleRun& example : finding.examples) {
    const CampaignSource& source = sources[example.run.source];
    const std::string file = get_snapshot_file(source.directory, example);
    // Most files of later runs are not retained.
    const bool is_expected = &example == finding.examples.data() &&
                             (example.stall_index || example.run.verdict ||
                              (example.run.outcome == Outcome::crash &&
                               !has_loss(example.run.missing_evidence, EvidenceLoss::crash_stacks)));
    if (!is_expected && !is_existing_path(file)) continue;
    if (auto snapshot = try_load_snapshot(source, file, missing_evidence))
      return {&example, std::move(snapshot)};
  }
  return {finding.examples.data(), std::nullopt};
}

FindingDetails load_finding_files(const std::vector<CampaignSource>& sources,
                                  const analysis::Finding& finding,
                                  std::vector<MissingEvidence>& missing_evidence, bool load_files) {
  auto [example, snapshot] = load_files ? load_first_snapshot(sources, finding, missing_evidence)
                                        : std::pair(finding.examples.data(), std::optional<Snapshot>());
  const Run& run = example->run;
  const CampaignSource& source = sources[run.source];
  const OutputDirectory& directory = source.directory;
  FindingDetails details{.run = run,
                         .count = finding.count,
                         .run_numbers = finding.runs,
                         .unconfirmed_count = finding.unconfirmed_count,
                         .max_unconfirmed_duration = finding.max_unconfirmed_duration,
                         .subdirectory = SystemText(source.path_prefix)};
  for (const auto& [node, runs] : finding.by_node) details.node_counts.push_back({node, runs});
  std::ranges::stable_sort(details.node_counts, std::greater(), &NodeRunCount::run_count);
  for (const auto& [configuration, runs] : finding.by_configuration)
    details.configuration_counts.push_back({configuration, runs});
  for (const auto& [test_and_line, count] : finding.matches)
    details.matches.push_back({test_and_line.first, test_and_line.second, count});
  if (example->stall_index)
    details.stall = Stall{run.stalls[*example->stall_index].signature, finding.max_stall_duration,
                          run.stalls[*example->stall_index].recovered};
  const auto to_report_path = [&](const std::string& path) {
    return SystemText(source.get_report_path(path));
  };
  if (!load_files) {
    add_missing_evidence(
        missing_evidence,
        {"the stacks of the least frequent findings",
         "a report shows the stacks of 100 findings; the others are in the output directory"});
    return details;
  }
  details.output_tail = read_file_tail(directory.get_output_path(run));
  if (!details.output_tail.empty()) details.output_file = to_report_path(directory.get_output_path(run));

  details.snapshot = std::move(snapshot);
  if (details.snapshot) details.snapshot_file = to_report_path(get_snapshot_file(directory, *example));
  if (example->stall_index) return details;
  if (const std::string file = get_chaos_schedule_path(directory.get_path(), run.signature);
      is_existing_path(file)) {
    try {
      details.reduced_delays = load_json<ChaosSchedule>(file);
    } catch (const std::exception&) {
      add_missing_evidence(missing_evidence, {.item = "reduced delays",
                                              .reason = "their file is damaged",
                                              .location = source.get_report_path(file)});
    }
  }
  if (is_existing_path(directory.get_crash_path(run)))
    details.earlier_crash = try_load_snapshot(source, directory.get_crash_path(run), missing_evidence);
  if (!is_existing_path(directory.get_calls_path(run))) return details;
  try {
    details.calls = load_json<CallDigest>(directory.get_calls_path(run));
    details.recording_file = to_report_path(directory.get_recording_path(run));
  } catch (const std::exception&) {
    add_missing_evidence(missing_evidence,
                         {.item = "GPU calls",
                          .reason = "their file is damaged",
                          .location = source.get_report_path(directory.get_calls_path(run))});
  }
  return details;
}

}  // namespace

FindingDetails load_finding_details(const std::vector<CampaignSource>& sources,
                                    const analysis::Finding& finding,
                                    std::vector<MissingEvidence>& missing_evidence, bool load_files) {
  FindingDetails details = load_finding_files(sources, finding, missing_evidence, load_files);
  details.attribution = attribute_finding(details, sources[details.run.source].campaign);
  if (details.snapshot) details.snapshot->diagnosis->attribution = details.attribution;
  return details;
}

}  // namespace hangtrap::reports
