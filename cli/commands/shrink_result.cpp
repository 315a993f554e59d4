#include "cli/commands/shrink_result.hpp"

#include <map>

#include "analysis/redaction/secrets.hpp"
#include "cli/terminal.hpp"
#include "evidence/json_writer.hpp"
#include "reports/text/chaos_text.hpp"
#include "reports/text/statistics_text.hpp"

namespace hangtrap::cli {
namespace {

struct ShrinkStepJson {
  std::string name;
  JsonString from;
  std::string summary;
  std::string to;
  /// These four are set together.
  std::string passes_at;
  std::optional<uint64_t> clean_runs;
  std::optional<uint64_t> other_failures;
  std::optional<double> chance_of_miss;
};
BOOST_DESCRIBE_STRUCT(ShrinkStepJson, (),
                      (name, from, summary, to, passes_at, clean_runs, other_failures, chance_of_miss))

struct ShrinkResultJson {
  int format = format_version;
  std::string signature;
  std::map<std::string, std::string> values;
  std::vector<ShrinkStepJson> steps;
  bool complete = false;
  bool gone = false;
  uint64_t trials = 0;
  StopReason stop = StopReason::done;
  std::optional<double> confidence;
  std::string folder;
  std::optional<reproducer::ReproducerJson> reproducer;
  std::optional<ChaosSchedule> reduced_delays;
  std::string delay_summary;
};
BOOST_DESCRIBE_STRUCT(ShrinkResultJson, (),
                      (format, signature, values, steps, complete, gone, trials, stop, confidence, folder,
                       reproducer, reduced_delays, delay_summary))

std::string mask_secret_value(const std::string& name, const std::string& value) {
  return name.starts_with("env.") && !value.empty() && value != "unset" &&
                 analysis::is_secret(name.substr(4), value)
             ? "<secret>"
             : value;
}

std::string format_shrink_step(const harness::ShrinkStep& step) {
  if (step.to.empty()) return step.name + " is not needed";
  const std::string passing_text =
      step.passing_run_count == 0
          ? "it cannot run"
          : fmt::format("the failure did not occur in {}", format_count(step.passing_run_count, "run")) +
                (step.other_failure_count != 0
                     ? fmt::format(", of which {} failed in a different way", step.other_failure_count)
                     : "");
  if (step.passing_value == "unset")
    return fmt::format("{} is needed: without it, {}", step.name, passing_text);
  const std::string failing_text = fmt::format("{}: fails at {}{}", step.name, step.to,
                                               step.to != step.from ? " (it was " + step.from + ')' : "");
  return step.passing_value.empty()
             ? failing_text
             : fmt::format("{}; at {}, {}", failing_text, step.passing_value, passing_text);
}

}  // namespace

std::string format_shrink_settings(const std::vector<harness::Assignment>& settings) {
  std::string text;
  for (const harness::Assignment& assignment : settings) {
    if (!assignment.unsets)
      text += (text.empty() ? "" : " ") + assignment.name + '=' +
              mask_secret_value(assignment.name, assignment.value);
  }
  return text.empty() ? "no settings" : text;
}

std::string render_shrink_result_text(const harness::ShrinkResult& result) {
  reports::TextWriter writer = make_stdout_writer();
  const harness::ShrinkSearchResult& reduction = result.search_result;
  if (result.trial_count == 0 && reduction.is_complete) {
    writer.write_line(
        "Nothing to shrink: the failing configuration has no count above 1, no size and no variable.");
    return writer.get_text();
  }
  if (reduction.no_longer_reproduces) {
    writer.write_line(
        "The failure did not recur, even with the campaign's original settings. The system or the program "
        "has "
        "changed; run the campaign again.",
        reports::Emphasis::error);
    return writer.get_text();
  }
  writer.write_line(
      fmt::format("Smallest failing configuration{}: {}", reduction.is_complete ? "" : ", so far",
                  format_shrink_settings(reduction.settings)),
      reports::Emphasis::bold);
  for (const harness::ShrinkStep& step : reduction.steps) writer.write_line("  " + format_shrink_step(step));
  writer.start_paragraph();
  if (reduction.is_complete) {
    writer.write_line(fmt::format("Confidence that nothing smaller fails as often: {}, after {}",
                                  reports::format_percent(reduction.confidence),
                                  format_count(result.trial_count, "trial")));
  } else {
    writer.write_line(
        fmt::format("Incomplete, so a smaller configuration may also fail: {}",
                    result.stop == StopReason::gpu_unresponsive ? "the GPU or driver is unresponsive"
                    : result.stop == StopReason::done           ? "the time limit expired (see --for)"
                    : result.stop == StopReason::signal         ? "interrupted"
                                                        : "a trial stopped with an error; see its report"),
        reports::Emphasis::error);
  }
  if (!result.smallest_failing_directory.empty())
    writer.write_line("Its output directory, for report, bundle and reproducer: " +
                      result.smallest_failing_directory);
  return writer.get_text();
}

std::string render_shrink_result_json(const harness::ShrinkResult& result,
                                      const harness::ShrinkTarget& target,
                                      const std::optional<reproducer::ReproducerJson>& reproducer_json,
                                      const reports::FindingDetails& finding) {
  ShrinkResultJson json{.signature = target.signature,
                        .complete = result.search_result.is_complete,
                        .gone = result.search_result.no_longer_reproduces,
                        .trials = result.trial_count,
                        .stop = result.stop,
                        .folder = result.smallest_failing_directory,
                        .reproducer = reproducer_json,
                        .reduced_delays = finding.reduced_delays};
  if (finding.reduced_delays)
    json.delay_summary = reports::describe_reduced_delays(*finding.reduced_delays, finding.run.outcome);
  if (result.search_result.is_complete) json.confidence = result.search_result.confidence;
  for (const harness::Assignment& setting : result.search_result.settings) {
    if (!setting.unsets) json.values[setting.name] = mask_secret_value(setting.name, setting.value);
  }
  for (const harness::ShrinkStep& step : result.search_result.steps) {
    ShrinkStepJson step_json{.name = step.name,
                             .from = {mask_secret_value(step.name, step.from)},
                             .summary = format_shrink_step(step),
                             .to = mask_secret_value(step.name, step.to),
                             .passes_at = step.passing_value};
    if (!step.passing_value.empty()) {
      step_json.clean_runs = step.passing_run_count;
      step_json.other_failures = step.other_failure_count;
      step_json.chance_of_miss = step.miss_probability;
    }
    json.steps.push_back(std::move(step_json));
  }
  return format_json(json);
}

}  // namespace hangtrap::cli
