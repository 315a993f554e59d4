#include "reports/text/statistics_text.hpp"

#include <fmt/format.h>

#include "evidence/placeholders.hpp"
#include "evidence/quoting.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_listed_item_count = 6;

const char* get_outcome_verb(std::optional<Outcome> outcome) {
  return outcome == Outcome::hang      ? "hangs"
         : outcome == Outcome::crash   ? "crashes"
         : outcome == Outcome::fail    ? "fails"
         : outcome == Outcome::timeout ? "times out"
         : outcome == Outcome::lost    ? "is lost"
                                       : "fails (any failure type)";
}

std::string format_ordinal(uint64_t number) {
  constexpr const char* words[] = {"second",  "third",  "fourth", "fifth", "sixth",
                                   "seventh", "eighth", "ninth",  "tenth"};
  if (number >= 2 && number <= 10) return words[number - 2];
  const uint64_t last_digit = number / 10 % 10 == 1 ? 0 : number % 10;
  return fmt::format("{}{}", number,
                     last_digit == 1   ? "st"
                     : last_digit == 2 ? "nd"
                     : last_digit == 3 ? "rd"
                                       : "th");
}

std::string join_truncated(std::vector<std::string> items, std::string_view separator) {
  const size_t omitted_count = items.size() - std::min(items.size(), max_listed_item_count);
  items.resize(items.size() - omitted_count);
  return fmt::format("{}{}", fmt::join(items, separator),
                     omitted_count != 0 ? fmt::format("{}and {} more", separator, omitted_count) : "");
}

size_t count_differing_factors(const Configuration& first, const Configuration& second) {
  size_t distance = 0;
  for (size_t factor = 0; factor < first.levels.size(); ++factor)
    distance += first.levels[factor] != second.levels[factor] ? 1 : 0;
  return distance;
}

/// `condition` is, for example, "with devices=2" or "on node n17".
std::string format_effect_claim(const analysis::FactorEffect& effect, const std::string& condition) {
  const bool increases_rate = effect.with.failure_count * effect.without.run_count >
                              effect.without.failure_count * effect.with.run_count;
  const char* verb = get_outcome_verb(effect.outcome);
  const std::string claim =
      increases_rate ? fmt::format("{} {}", verb, effect.without.failure_count == 0 ? "only" : "more often")
      : effect.with.failure_count == 0 ? fmt::format("never {}", verb)
                                       : fmt::format("{} less often", verb);
  return fmt::format("{} {}: {} against {}", claim, condition, to_string(effect.with),
                     to_string(effect.without));
}

}  // namespace

std::string format_percent(double fraction) {
  // Rounding must not turn a probability into a certainty.
  if (fraction > 0.9999 && fraction < 1) return "over 99.99%";
  if (fraction > 0 && fraction < 0.000001) return "under 0.0001%";
  return fmt::format("{:.{}f}%", fraction * 100,
                     fraction == 0 || fraction == 1 || (fraction >= 0.0995 && fraction < 0.99) ? 0
                     : fraction >= 0.00995 && fraction < 0.999                                 ? 1
                     : fraction >= 0.0001                                                      ? 2
                                                                                               : 4);
}

std::string to_string(analysis::FailureRate rate) {
  return fmt::format("{} of {}", rate.failure_count, rate.run_count);
}

std::string format_rate_with_interval(analysis::FailureRate rate) {
  const auto [low, high] = rate.get_confidence_interval();
  return fmt::format("{} (95% interval {} to {})", format_percent(rate.get_value()), format_percent(low),
                     format_percent(high));
}

std::string to_string(const ConfigurationValue& configuration_value) {
  const bool is_variable = configuration_value.name.starts_with("env.");
  // The label of a predefined variable set is its list of assignments.
  if (configuration_value.role == ValueRole::gpu_variable && !is_variable &&
      configuration_value.value.find('=') != std::string::npos)
    return configuration_value.value;
  return configuration_value.name.substr(is_variable ? 4 : 0) +
         (is_variable && configuration_value.value == "unset" ? ' ' : '=') + configuration_value.value;
}

std::string format_configuration_label(const Campaign& campaign, size_t configuration) {
  const Configuration& selected_configuration = campaign.configurations.at(configuration);
  std::string label;
  for (size_t factor = 0; factor < selected_configuration.levels.size(); ++factor)
    label += (factor == 0 ? "" : ", ") + to_string(selected_configuration.values[factor]);
  return label;
}

const ConfigurationValue& get_level_choice(const Campaign& campaign, analysis::FactorLevelIndex level) {
  for (const Configuration& configuration : campaign.configurations) {
    if (configuration.levels.at(level.factor) == level.level) return configuration.values[level.factor];
  }
  throw std::runtime_error("the evidence is damaged: no configuration has the requested factor level");
}

std::string format_command_line(const Campaign& campaign, size_t configuration) {
  std::string unset;
  std::string variables;
  std::vector<std::string> arguments(campaign.command.begin(), campaign.command.end());
  if (!campaign.scenario.empty()) arguments = {"hangtrap", "run", campaign.scenario};
  const Configuration& selected_configuration = campaign.configurations.at(configuration);
  for (std::string& argument : arguments)
    argument = expand_placeholders(argument, selected_configuration.values);
  for (const ConfigurationValue& configuration_value : selected_configuration.values) {
    const bool is_variable_set_name = &configuration_value - selected_configuration.values.data() <
                                          std::ssize(selected_configuration.levels) &&
                                      configuration_value.role == ValueRole::gpu_variable;
    if (configuration_value.name.starts_with("env.")) {
      configuration_value.value == "unset"
          ? unset += "-u " + quote_for_shell(configuration_value.name.substr(4)) + ' '
          : variables += quote_for_shell(to_string(configuration_value)) + ' ';
    } else if (!campaign.scenario.empty() && !is_variable_set_name) {
      arguments.insert(arguments.end(), {"--set", to_string(configuration_value)});
    }
  }
  std::ranges::transform(arguments, arguments.begin(), quote_for_shell);
  return fmt::format("{}{}{}{}", (unset + variables).empty() ? "" : "env ", unset, variables,
                     fmt::join(arguments, " "));
}

std::string to_string(const analysis::FactorEffect& effect, const Campaign& campaign) {
  std::vector<std::string> levels;
  for (const uint32_t level : effect.levels)
    levels.push_back(to_string(get_level_choice(campaign, {effect.factor, level})));
  return format_effect_claim(effect, "with " + join_truncated(levels, " or "));
}

std::string to_string(const analysis::HardwareGroup& hardware_group) {
  return hardware_group.kind == analysis::HardwareGroupKind::node ? "node " + hardware_group.node
                                                                  : std::string(hardware_group.name);
}

std::string to_string(const analysis::FactorEffect& effect,
                      const std::vector<analysis::HardwareGroup>& hardware_groups) {
  std::vector<std::string> names;
  for (const uint32_t level : effect.levels) names.push_back(to_string(hardware_groups.at(level)));
  return format_effect_claim(effect, "on " + join_truncated(names, " or "));
}

std::string to_string(const analysis::OrderPattern& pattern, const Campaign& campaign) {
  const std::string level =
      pattern.level ? " with " + to_string(get_level_choice(campaign, *pattern.level)) : "";
  switch (pattern.kind) {
    case analysis::OrderKind::every_nth:
      return fmt::format(
          "always the {} run{}, counted from the start or the last failure: {} times in {} runs",
          format_ordinal(pattern.run), level, pattern.with.failure_count, pattern.with.run_count);
    case analysis::OrderKind::after_level:
      return fmt::format("fails {} after a run{}: {} against {}",
                         pattern.without.failure_count == 0 ? "only" : "more often", level,
                         to_string(pattern.with), to_string(pattern.without));
    case analysis::OrderKind::from_then_on:
      break;
  }
  return fmt::format(
      "every run from run {} onward failed, and none of the {} before it: the system state changed at that "
      "run, so the failure rate is not meaningful",
      pattern.run, pattern.without.run_count);
}

std::vector<std::string> describe_effects(const ReportData& report_data) {
  std::vector<std::string> lines;
  if (!report_data.campaign) return lines;
  const Campaign& campaign = *report_data.campaign;
  for (const analysis::FactorEffect& effect : report_data.effects)
    lines.push_back(to_string(effect, campaign));
  for (const analysis::FactorEffect& effect : report_data.hardware_effects)
    lines.push_back(to_string(effect, report_data.hardware_groups));
  for (const analysis::OrderPattern& pattern : report_data.order_patterns)
    lines.push_back(to_string(pattern, campaign));
  if (const auto worst = analysis::find_worst_gpus(report_data.results_by_gpus)) {
    lines.push_back(
        fmt::format("fails {} in the job with {}: {} against {}",
                    worst->second.failure_count == 0 ? "only" : "more often",
                    worst->first.gpus + (worst->first.node.empty() ? "" : " on node " + worst->first.node),
                    to_string(worst->first.rate), to_string(worst->second)));
  }
  if (report_data.effects.empty() && campaign.configurations.size() > 1 &&
      report_data.rate.failure_count != 0)
    lines.emplace_back("no setting has a statistically significant effect in these runs");
  if (report_data.hardware_effects.empty() && !report_data.hardware_groups.empty() &&
      report_data.rate.failure_count != 0)
    lines.emplace_back("no node or GPU has a statistically significant effect in these runs");
  if (!report_data.effects.empty() && campaign.in_order)
    lines.emplace_back(
        "the configurations ran in blocks, so the effect is confounded with any change over time");
  return lines;
}

std::string describe_configuration_result(const ReportData& report_data, size_t configuration) {
  const analysis::ConfigurationResult& result = report_data.results.at(configuration);
  const FindingDetails* most_frequent = nullptr;
  for (const FindingDetails& finding : report_data.findings) {
    if (finding.get_count_in_configuration(configuration) >
        (most_frequent != nullptr ? most_frequent->get_count_in_configuration(configuration) : 0))
      most_frequent = &finding;
  }
  if (most_frequent != nullptr)
    return get_enum_name(most_frequent->run.outcome) + ": " + format_summary(*most_frequent);
  if (result.rate.run_count != 0)
    return result.conclusion.empty() ? "passes" : "passes: " + result.conclusion;
  if (!result.first_skip) return "not run";
  return get_run_message(*result.first_skip).empty() ? "skipped"
                                                     : "skipped: " + get_run_message(*result.first_skip);
}

std::optional<std::string> describe_early_stop(const ReportData& report_data) {
  const auto& unresponsive_events = report_data.post_run_state.unresponsive_gpu_events;
  const std::string error = report_data.session_result && !report_data.session_result->error.empty()
                                ? ": " + report_data.session_result->error
                                : "";
  const std::string prefix =
      "Stopped early" + (report_data.stopped_node.empty() ? "" : " on node " + report_data.stopped_node);
  switch (report_data.session_result ? report_data.session_result->stop_reason : StopReason::done) {
    case StopReason::gpu_unresponsive:
      return fmt::format(
          "{}: {}, so later runs would not have been independent", prefix,
          unresponsive_events.empty() ? "the GPU or driver was unresponsive"
          : unresponsive_events.back().unkillable
              ? fmt::format("a process of run {} could not be killed", unresponsive_events.back().after_run)
              : fmt::format("the GPU remained unresponsive after run {}: the health probe failed twice",
                            unresponsive_events.back().after_run));
    case StopReason::disk_full:
      return prefix + ": the disk is full" + error +
             ". All completed runs are stored; free some disk space and resume";
    case StopReason::error:
      return prefix + " by an error" + error;
    default:
      return std::nullopt;
  }
}

std::optional<PassingBaseline> find_passing_baseline(const ReportData& report_data,
                                                     const FindingDetails& finding) {
  const std::vector<Configuration>& configurations = report_data.campaign->configurations;
  const size_t failing_index = finding.run.configuration;
  std::optional<size_t> nearest;
  for (size_t index = 0; index < configurations.size(); ++index) {
    const analysis::FailureRate rate = report_data.results.at(index).rate;
    if (rate.run_count != 0 && rate.failure_count == 0 && index != failing_index &&
        (!nearest || count_differing_factors(configurations[index], configurations.at(failing_index)) <
                         count_differing_factors(configurations[*nearest], configurations.at(failing_index))))
      nearest = index;
  }
  if (!nearest) return std::nullopt;
  const auto get_environment = [&](size_t index) {
    return analysis::RunEnvironment{
        nullptr, {}, configurations[index].environment, report_data.post_run_state.get_libraries(index)};
  };
  return PassingBaseline{
      *nearest, analysis::diff_environments(get_environment(*nearest), get_environment(failing_index))};
}

std::vector<std::string> describe_occurrences(const ReportData& report_data, const FindingDetails& finding) {
  const Campaign& campaign = *report_data.campaign;
  const bool has_multiple_configurations = campaign.configurations.size() > 1;
  std::vector<std::string> lines;
  std::vector<std::string> configuration_labels;
  for (const ConfigurationRunCount& occurrence : finding.configuration_counts)
    configuration_labels.push_back(fmt::format(
        "{} ({})", format_configuration_label(campaign, occurrence.configuration), occurrence.run_count));
  if (has_multiple_configurations)
    lines.push_back("Configurations: " + join_truncated(configuration_labels, "; "));
  std::vector<std::string> nodes;
  for (const NodeRunCount& node_count : finding.node_counts)
    nodes.push_back(fmt::format("{} ({})", node_count.node, node_count.run_count));
  if (!nodes.empty())
    lines.push_back(fmt::format("On node{} {}; the details are from run {} on {}",
                                nodes.size() > 1 ? "s" : "", join_truncated(nodes, ", "), finding.run.number,
                                finding.run.node));
  std::vector<std::string> preceding_runs;
  for (const analysis::RunSummary& run_summary : finding.preceding_runs)
    preceding_runs.push_back(
        fmt::format("{} {}{}", run_summary.number, get_enum_name(run_summary.outcome),
                    has_multiple_configurations
                        ? " (" + format_configuration_label(campaign, run_summary.configuration) + ')'
                        : ""));
  if (!preceding_runs.empty() &&
      (finding.run.outcome == Outcome::hang || finding.run.outcome == Outcome::lost))
    lines.push_back(fmt::format("Before run {}: {}", finding.run.number, fmt::join(preceding_runs, ", ")));
  return lines;
}

std::vector<std::string> describe_finding_context(const ReportData& report_data,
                                                  const FindingDetails& finding) {
  const Campaign& campaign = *report_data.campaign;
  std::vector<std::string> lines = describe_occurrences(report_data, finding);
  for (size_t index = 0; index < std::min(finding.matches.size(), max_listed_item_count); ++index) {
    const OutputMatch& match = finding.matches[index];
    lines.push_back(fmt::format("Matched{}{}", match.test.empty() ? "" : " in " + match.test,
                                match.line.empty() ? "" : ": " + match.line));
  }
  if (finding.matches.size() > max_listed_item_count)
    lines.push_back(
        fmt::format("... and {} more matches in the report", finding.matches.size() - max_listed_item_count));
  if (const auto baseline = finding.stall ? std::nullopt : find_passing_baseline(report_data, finding);
      baseline && !baseline->differences.empty()) {
    lines.push_back(fmt::format("Differences from {} (passing) to {} (failing):",
                                format_configuration_label(campaign, baseline->configuration),
                                format_configuration_label(campaign, finding.run.configuration)));
    for (size_t index = 0; index < std::min(baseline->differences.size(), max_listed_item_count); ++index)
      lines.push_back("  " + to_string(baseline->differences[index]));
    if (baseline->differences.size() > max_listed_item_count)
      lines.push_back(fmt::format("  ... and {} more in the report",
                                  baseline->differences.size() - max_listed_item_count));
  }
  return lines;
}

std::string to_string(const analysis::Difference& difference) {
  const auto value_or_none = [](const std::string& text) { return text.empty() ? "(none)" : text; };
  return fmt::format("{} {}: {} -> {}", get_enum_name(difference.category), difference.name,
                     value_or_none(difference.first), value_or_none(difference.second));
}

}  // namespace hangtrap::reports
