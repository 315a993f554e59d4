#include <fmt/format.h>

#include <iostream>

#include "analysis/diagnosis/diagnose.hpp"
#include "cli/campaign_trial_runner.hpp"
#include "cli/commands/shrink_result.hpp"
#include "cli/input_loading.hpp"
#include "cli/terminal.hpp"
#include "evidence/decision_log.hpp"
#include "evidence/gpu_apis.hpp"
#include "harness/plan/stored_plan.hpp"
#include "harness/shrink/delay_shrinker.hpp"
#include "reports/text/chaos_text.hpp"
#include "reproducer/recording_reproducer_builder.hpp"

namespace hangtrap::cli {
namespace {

constexpr Duration default_shrink_time_limit = 1h;

bool caused_unresponsive_gpu(const reports::ReportData& report_data) {
  return !report_data.post_run_state.unresponsive_gpu_events.empty() ||
         !report_data.unkillable_pids.empty() ||
         std::ranges::any_of(report_data.findings, [](const reports::FindingDetails& finding) {
           return finding.run.node_rebooted;
         });
}

void prompt_for_confirmation() {
  const std::string warning =
      "this campaign made the GPU or driver unresponsive, and shrinking will do so again";
  if (::isatty(STDIN_FILENO) == 0) throw std::runtime_error(warning + "; pass --yes to continue");
  log_message(warning + ". Continue? [y/N]");
  std::string answer;
  if (os::wait_for_event(STDIN_FILENO, POLLIN, make_deadline(10min))) std::getline(std::cin, answer);
  if (!answer.starts_with('y') && !answer.starts_with('Y'))
    throw std::runtime_error("cancelled; nothing was run");
}

void write_delay_result(reports::TextWriter& writer, const harness::DelayShrinkResult& result,
                        Outcome outcome) {
  if (!result.schedule)
    return writer.write_line(
        "The delays were not reduced: those of the failed runs did not repeat the failure",
        reports::Emphasis::error);
  writer.write_line(reports::describe_reduced_delays(*result.schedule, outcome), reports::Emphasis::bold);
  writer.write_line("  To apply these delays: hangtrap run --chaos-delays " + quote_for_shell(result.path));
}

struct ShrinkInput {
  OutputDirectory directory;
  FindingSelector selector;
  bool was_unresponsive_in_any_task = false;
};

/// If the directory holds the campaigns of several tasks, selects the campaign that has the finding.
ShrinkInput resolve_shrink_input(FindingSelector selector) {
  const OutputDirectory directory = OutputDirectory::open(selector.input_path);
  if (directory.has_campaign() || directory.list_campaign_directories().empty())
    return {directory, std::move(selector)};
  const reports::ReportData merged_data = open_report_data(directory.get_path());
  const reports::FindingDetails& finding = select_finding(merged_data, selector);
  selector.signature = finding.run.signature;
  return {OutputDirectory::open(directory.get_path() + '/' + finding.subdirectory), std::move(selector),
          caused_unresponsive_gpu(merged_data)};
}

}  // namespace

ExitStatus execute_shrink_command(const ShrinkCommandOptions& options) {
  const ShrinkInput input = resolve_shrink_input(options.finding);
  const OutputDirectory& directory = input.directory;
  const harness::Plan plan = harness::load_plan(directory);
  reports::ReportData report_data = open_report_data(directory.get_path());
  const reports::FindingDetails& finding = select_finding(report_data, input.selector);
  if (finding.run.signature.empty())
    throw std::runtime_error("the selected finding has no signature to match trials against");
  const reports::ConfigurationRunCount worst = reports::find_worst_configuration(report_data, finding);
  if ((caused_unresponsive_gpu(report_data) || input.was_unresponsive_in_any_task) &&
      !options.skip_confirmation)
    prompt_for_confirmation();

  CampaignTrialRunner runner(directory, plan);
  const harness::CampaignContext& context = runner.get_context();
  ProgressDisplay& display = runner.get_display();
  harness::ShrinkTarget target{
      // The finding can have been stored with an earlier signature method.
      finding.snapshot && finding.snapshot->diagnosis->signature == finding.run.signature &&
              finding.run.signature.starts_with("v1-")
          ? analysis::diagnose_snapshot(*finding.snapshot, context.rules).signature
          : finding.run.signature,
      worst.configuration,
      {worst.run_count, report_data.results[worst.configuration].rate.run_count}};
  log_decision("shrink", "selected configuration {} of {}: it has the highest failure rate, {} of {} runs",
               worst.configuration, directory.get_path(), worst.run_count, target.rate.run_count);
  Deadline deadline = make_deadline(options.time_limit.value_or(default_shrink_time_limit));
  const auto get_remaining_time = [&] { return std::chrono::ceil<Duration>(deadline - Clock::now()); };
  reports::TextWriter delay_writer = make_stdout_writer();
  if (is_provoked(report_data.campaign->configurations[worst.configuration])) {
    const harness::DelayShrinkResult delays =
        harness::shrink_delays(context, target, finding.run.signature, get_remaining_time() * 2 / 3,
                               [&](const std::string& message) { display.print_message(message); });
    write_delay_result(delay_writer, delays, finding.run.outcome);
    report_data.findings.at(static_cast<size_t>(&finding - report_data.findings.data())).reduced_delays =
        delays.schedule;
    target.chaos_value = delays.schedule ? delays.path : "on";
    if (delays.schedule && delays.schedule->provoked_failure_count != 0)
      target.rate = {delays.schedule->provoked_failure_count, delays.schedule->provoked_run_count};
    if (delays.stop != StopReason::done) deadline = Clock::now();
  }
  std::optional<reproducer::RecordingReproducerBuilder> builder;
  if (plan.scenario.empty() && finding.calls &&
      std::ranges::any_of(finding.calls->timeline, supports_reproducer, &GpuCall::api))
    builder.emplace(context.output_directory, report_data, finding, reproducer::KernelMode::stub);
  const harness::ShrinkResult result = harness::shrink_campaign(
      context, target, get_remaining_time() / (builder ? 2 : 1),
      [&](const std::vector<harness::Assignment>& settings, uint64_t run_count) {
        display.print_message(fmt::format("trying up to {}: {}", format_count(run_count, "run"),
                                          format_shrink_settings(settings)));
      });
  log_decision("shrink", "the search over settings ended after {} trials; stop reason: {}",
               result.trial_count, get_enum_name(result.stop));
  if (result.stop != StopReason::done) builder.reset();
  if (builder)
    builder->shrink_program(runner, get_remaining_time(),
                            [&](const std::string& message) { display.print_message(message); });
  display.clear_status();
  std::optional<reproducer::ReproducerJson> reproducer_json;
  reports::TextWriter writer = make_stdout_writer();
  if (builder) {
    reproducer_json = builder->build_json();
    writer.write_line("The reproducer that hangtrap reproducer and hangtrap bundle now generate",
                      reports::Emphasis::bold);
    builder->write_summary(writer);
  }
  const bool has_settings = (!builder && target.chaos_value.empty()) || result.trial_count != 0;
  print_result(options.print_json
                   ? render_shrink_result_json(result, target, reproducer_json, finding)
                   : delay_writer.get_text() + (has_settings ? render_shrink_result_text(result) : "") +
                         (has_settings && builder ? "\n" : "") + writer.get_text());
  return result.stop == StopReason::error || result.stop == StopReason::disk_full ? ExitStatus::error
                                                                                  : ExitStatus::success;
}

}  // namespace hangtrap::cli
