#include "reports/text/comparison_report.hpp"

#include <fmt/format.h>

#include "analysis/diagnosis/signature.hpp"
#include "analysis/redaction/placeholders.hpp"
#include "analysis/redaction/public_names.hpp"
#include "analysis/regex.hpp"
#include "analysis/statistics/campaign_comparison.hpp"
#include "evidence/json_writer.hpp"
#include "os/text_fields.hpp"
#include "reports/text/chaos_text.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/statistics_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_compared_finding_count = 20;

analysis::RunEnvironment get_run_environment(const ReportData& report_data, bool with_options) {
  if (report_data.snapshot) {
    analysis::RunEnvironment snapshot_environment{&report_data.get_system_state()};
    for (const Process& process : report_data.snapshot->get_processes()) {
      std::ranges::copy(process.modules, std::back_inserter(snapshot_environment.libraries));
      std::ranges::copy(process.environment, std::back_inserter(snapshot_environment.environment));
    }
    return snapshot_environment;
  }
  analysis::RunEnvironment campaign_environment{
      &report_data.get_system_state(), {}, {}, report_data.post_run_state.libraries};
  for (const Configuration& configuration : report_data.campaign->configurations) {
    std::ranges::copy(configuration.values, std::back_inserter(campaign_environment.values));
    std::ranges::copy(configuration.environment, std::back_inserter(campaign_environment.environment));
  }
  const Campaign& campaign = *report_data.campaign;
  campaign_environment.values.push_back({ValueRole::argument, "program",
                                         campaign.scenario.empty()
                                             ? fmt::format("{}", fmt::join(campaign.command, " "))
                                             : std::string(campaign.scenario)});
  campaign_environment.values.push_back({ValueRole::argument, "jobs", std::to_string(campaign.jobs)});
  campaign_environment.values.push_back(
      {ValueRole::argument, "in_order", campaign.in_order ? "true" : "false"});
  for (size_t index = 0; with_options && index < campaign.options.size(); ++index)
    campaign_environment.values.push_back(
        {ValueRole::argument, campaign.options[index].name, campaign.options[index].value});
  return campaign_environment;
}

bool have_run_options(const ReportData& before, const ReportData& after) {
  return before.campaign && after.campaign && !before.campaign->options.empty() &&
         !after.campaign->options.empty();
}

std::string format_comparison_verdict(const analysis::CampaignComparison& comparison) {
  const std::string counts = fmt::format("{} failed before, and {} after", to_string(comparison.before),
                                         to_string(comparison.after));
  const std::string p_value =
      comparison.p_value < 0.0001 ? "under 0.01%" : format_percent(comparison.p_value);
  switch (comparison.change) {
    case analysis::ComparisonVerdict::fixed:
      return fmt::format("fixed: {}. The p-value is {}; a failure rate of up to {} cannot be ruled out",
                         counts, p_value, format_percent(comparison.after.get_confidence_interval().second));
    case analysis::ComparisonVerdict::better:
    case analysis::ComparisonVerdict::worse:
      return fmt::format("{}: {}. The p-value is {}", get_enum_name(comparison.change), counts, p_value);
    case analysis::ComparisonVerdict::clean:
      return "nothing to fix: " + counts;
    case analysis::ComparisonVerdict::not_known:
      break;
  }
  if (comparison.has_ineffective_delays)
    return "inconclusive: the delays do not apply to the later program; " + counts;
  if (comparison.has_unreadable_runs)
    return "inconclusive: some runs cannot be read and may have failed; of the other runs, " + counts;
  if (!comparison.untested_configurations.empty() || !comparison.newly_failing.empty())
    return "inconclusive: the failing configurations were not run in both campaigns" +
           (comparison.before.run_count != 0 ? "; in the common configurations, " + counts : "");
  if (!comparison.required_pass_count)
    return fmt::format("inconclusive: {}. Both campaigns need more runs", counts);
  return fmt::format("inconclusive: {}. {} more passing runs would show that it is {}", counts,
                     *comparison.required_pass_count,
                     comparison.after.failure_count == 0 ? "fixed" : "better");
}

/// Returns true if `difference` can be explained by redaction alone.
bool is_due_to_redaction(const analysis::Difference& difference, const ReportData& before,
                         const ReportData& after) {
  if (!before.is_redacted && !after.is_redacted) return false;
  const ReportData* side_without_value = difference.first.empty()    ? &before
                                         : difference.second.empty() ? &after
                                                                     : nullptr;
  const bool is_hidden =
      analysis::contains_placeholder(difference.name + ':' + difference.first + ':' + difference.second);
  if (difference.category == analysis::DifferenceCategory::setting)
    return is_hidden || (side_without_value != nullptr && side_without_value->is_redacted);
  if (difference.category == analysis::DifferenceCategory::environment && side_without_value != nullptr &&
      side_without_value->is_redacted) {
    const auto has_hidden_name = [](const Variable& variable) {
      return analysis::contains_placeholder(variable.name);
    };
    return is_hidden || (!analysis::is_known_variable(difference.name) &&
                         std::ranges::any_of(get_run_environment(*side_without_value, false).environment,
                                             has_hidden_name));
  }
  if (difference.category != analysis::DifferenceCategory::library) return is_hidden;
  const auto has_no_name = [](const Module& module) {
    return module.path.starts_with('<') && module.path.ends_with('>');
  };
  if (side_without_value != nullptr)
    return analysis::contains_placeholder(difference.name) ||
           std::ranges::any_of(side_without_value->post_run_state.libraries, has_no_name);
  // The file name and the build id follow the directory.
  return is_hidden && os::get_file_name(difference.first) == os::get_file_name(difference.second);
}

std::vector<analysis::Difference> find_report_differences(const ReportData& before, const ReportData& after) {
  const bool with_options = have_run_options(before, after);
  auto differences = analysis::diff_environments(get_run_environment(before, with_options),
                                                 get_run_environment(after, with_options));
  std::erase_if(differences, [&](const analysis::Difference& difference) {
    return is_due_to_redaction(difference, before, after);
  });
  return differences;
}

/// Returns the value for `resume --runs`, which counts per configuration and from the start of the campaign.
uint64_t compute_resume_run_count(uint64_t additional_run_count, const ReportData& after) {
  uint64_t max_run_count = 0;
  uint64_t active_configuration_count = 0;
  for (const analysis::ConfigurationResult& result : after.results) {
    max_run_count = std::max(max_run_count, result.rate.run_count + result.skip_count);
    active_configuration_count += result.rate.run_count != 0 ? 1 : 0;
  }
  return max_run_count + (additional_run_count + active_configuration_count - 1) /
                             std::max<uint64_t>(1, active_configuration_count);
}

struct FindingCounts {
  const FindingDetails* finding;
  uint64_t before_count = 0;
  uint64_t after_count = 0;
};

std::vector<FindingCounts> match_findings(const ReportData& before, const ReportData& after) {
  std::vector<FindingCounts> finding_counts;
  for (const FindingDetails& finding : before.findings) finding_counts.push_back({&finding, finding.count});
  for (const FindingDetails& finding : after.findings) {
    const auto match = std::ranges::find_if(finding_counts, [&](const FindingCounts& existing) {
      return analysis::is_same_signature(existing.finding->run.signature, finding.run.signature) &&
             existing.finding->run.outcome == finding.run.outcome;
    });
    (match != finding_counts.end() ? *match : finding_counts.emplace_back(FindingCounts{&finding}))
        .after_count += finding.count;
  }
  return finding_counts;
}

std::optional<analysis::CampaignComparison> compare_campaigns(const ReportData& before,
                                                              const ReportData& after) {
  if (!before.campaign || !after.campaign) return std::nullopt;
  analysis::CampaignComparison comparison = analysis::compare_campaigns(
      {before.campaign->configurations, before.results,
       has_loss(before.missing_evidence, EvidenceLoss::runs)},
      {after.campaign->configurations, after.results, has_loss(after.missing_evidence, EvidenceLoss::runs)});
  if (has_ineffective_delays(before, after)) {
    comparison.change = analysis::ComparisonVerdict::not_known;
    comparison.required_pass_count.reset();
    comparison.has_ineffective_delays = true;
  }
  return comparison;
}

bool has_version_1_stack_signature(const ReportData& report_data) {
  return std::ranges::any_of(report_data.findings, [](const FindingDetails& finding) {
    return finding.snapshot && finding.run.signature.starts_with("v1-");
  });
}

std::vector<std::string> list_comparison_warnings(const analysis::CampaignComparison& comparison,
                                                  const ReportData& before, const ReportData& after) {
  std::vector<std::string> lines = list_chaos_warnings(before, after);
  if (before.campaign->scenario != after.campaign->scenario ||
      (!before.is_redacted && !after.is_redacted && before.campaign->command != after.campaign->command))
    lines.emplace_back("The two campaigns ran different commands");
  if (!have_run_options(before, after))
    lines.emplace_back(
        "Options such as --stall and --fail-on were not stored with both campaigns, and are not compared");
  for (const ReportData* side : {&before, &after}) {
    for (const MissingEvidence& missing_item : side->missing_evidence) {
      if (missing_item.loss == EvidenceLoss::runs)
        lines.push_back(fmt::format("The {} campaign lacks {}", side == &before ? "earlier" : "later",
                                    to_string(missing_item)));
    }
  }
  if (!before.findings.empty() && !after.findings.empty() &&
      has_version_1_stack_signature(before) != has_version_1_stack_signature(after))
    lines.emplace_back(
        "The campaigns' signatures are from different methods, so one bug can be listed as two findings");
  if (comparison.required_pass_count)
    lines.push_back(fmt::format("To add these runs, resume the later campaign with --runs {}",
                                compute_resume_run_count(*comparison.required_pass_count, after)));
  if (comparison.is_pooled)
    lines.emplace_back(
        "The earlier campaign has one configuration, so it is compared with all configurations of the later "
        "one");
  for (const uint32_t index : comparison.untested_configurations)
    lines.push_back(fmt::format(
        "Not run again: {}, where {} failed",
        before.results.size() > 1 ? format_configuration_label(*before.campaign, index) : "the program",
        to_string(before.results[index].rate)));
  for (const uint32_t index : comparison.newly_failing)
    lines.push_back(fmt::format("Not run before: {}, where {} failed",
                                format_configuration_label(*after.campaign, index),
                                to_string(after.results[index].rate)));
  return lines;
}

}  // namespace

void write_comparison(TextWriter& writer, const ReportData& before, const ReportData& after) {
  if (const auto comparison = compare_campaigns(before, after)) {
    writer.write_line(
        format_comparison_verdict(*comparison),
        comparison->change == analysis::ComparisonVerdict::worse ? Emphasis::error : Emphasis::bold);
    for (const std::string& line : list_comparison_warnings(*comparison, before, after))
      writer.write_line("  " + line);
  } else {
    writer.write_line("A snapshot has no failure rate, so only the differences are reported", Emphasis::bold);
  }
  const std::vector<FindingCounts> finding_counts = match_findings(before, after);
  writer.start_paragraph();
  if (!finding_counts.empty()) writer.write_line("  before   after", Emphasis::bold);
  for (size_t index = 0; index < std::min(finding_counts.size(), max_compared_finding_count); ++index) {
    const FindingCounts& counts = finding_counts[index];
    writer.write_line(fmt::format("{:>8}{:>8}  {}: {}", counts.before_count, counts.after_count,
                                  get_enum_name(counts.finding->run.outcome),
                                  format_summary(*counts.finding)));
  }
  const auto differences = find_report_differences(before, after);
  writer.start_paragraph();
  writer.write_line(differences.empty()
                        ? "Nothing differs in settings, environment, libraries, driver, firmware or kernel"
                        : "Differences",
                    Emphasis::bold);
  if (before.is_redacted || after.is_redacted)
    writer.write_line("  (redacted values cannot be compared)", Emphasis::dim);
  for (const analysis::Difference& difference : differences) writer.write_line("  " + to_string(difference));
}

std::string render_comparison_json(const ReportData& before, const ReportData& after) {
  return format_json_object([&](JsonWriter& json) {
    json.write_member("format", format_version);
    if (const auto comparison = compare_campaigns(before, after)) {
      json.write_member("verdict", comparison->change);
      json.write_member("summary", format_comparison_verdict(*comparison));
      json.write_member("before", comparison->before);
      json.write_member("after", comparison->after);
      json.write_member("chance", comparison->p_value);
      json.write_member("cautions", list_comparison_warnings(*comparison, before, after));
      json.write_member("more_clean_runs", comparison->required_pass_count);
    }
    json.write_member("differences", find_report_differences(before, after));
    json.write_key("findings").write_objects(match_findings(before, after), [&](const FindingCounts& counts) {
      json.write_member("outcome", counts.finding->run.outcome);
      json.write_key("signature").write_value(counts.finding->run.signature);
      json.write_member("summary", format_summary(*counts.finding));
      json.write_member("before", counts.before_count);
      json.write_member("after", counts.after_count);
    });
  });
}

}  // namespace hangtrap::reports
