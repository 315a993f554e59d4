#include "harness/shrink/trial_series.hpp"

#include "evidence/decision_log.hpp"
#include "evidence/journal_reader.hpp"
#include "harness/shrink/reproducer_trial.hpp"

namespace hangtrap::harness {
namespace {

constexpr size_t max_calibration_run_count = 40;

}  // namespace

TrialSeries::TrialSeries(const CampaignContext& context, const ConfigurationMatrix& matrix,
                         std::string signature, const std::function<void(const Run&)>& visit_run)
    : context_(context), signature_(std::move(signature)) {
  load_runs(context.output_directory, matrix.resolved_configurations.size(), visit_run);
}

void TrialSeries::load_runs(const OutputDirectory& directory, size_t configuration_count,
                            const std::function<void(const Run&)>& visit_run) {
  const auto add_run = [&](const Run& run) {
    pass_count_ += run.outcome == Outcome::pass ? 1 : 0;
    if (run.outcome == Outcome::pass &&
        (!slowest_passing_run_ ||
         run.max_no_progress_duration > slowest_passing_run_->max_no_progress_duration))
      slowest_passing_run_ = run;
    if ((run.outcome == Outcome::hang || !run.stalls.empty()) &&
        stalled_runs_.size() < max_calibration_run_count)
      stalled_runs_.push_back(run);
    visit_run(run);
  };
  std::vector<MissingEvidence> ignored_missing_evidence;
  for (const CampaignSession& session : list_sessions(directory))
    for_each_run(directory, session, configuration_count, add_run, ignored_missing_evidence);
}

std::vector<Run> TrialSeries::list_calibration_runs() const {
  std::vector<Run> runs = stalled_runs_;
  // The slowest run stands in for the others, since the hang timeout also depends on the number of passes.
  if (slowest_passing_run_)
    runs.insert(runs.end(), std::min<size_t>(pass_count_, max_calibration_run_count), *slowest_passing_run_);
  return runs;
}

const std::string& TrialSeries::ensure_directory() {
  if (directory_.empty()) directory_ = create_trial_directory(context_.output_directory, "shrink");
  return directory_;
}

TrialSeries::Result TrialSeries::run_trial(const Request& request) {
  Plan plan = context_.plan;
  plan.factors.clear();
  plan.settings = request.settings;
  plan.runs = request.run_count;
  plan.time_limit = std::chrono::ceil<Duration>(request.deadline - Clock::now());
  plan.until_failure = request.until_failure;
  plan.until_signature = signature_;
  plan.keep = false;
  plan.save_core = false;
  plan.hooks.on_finding.clear();
  // The command line differs on purpose, but the program must be unchanged.
  if (!plan.fingerprints.empty()) plan.fingerprints.pop_back();
  Result result{.directory = fmt::format("{}/trial-{}", ensure_directory(), ++trial_count_)};
  const OutputDirectory directory = OutputDirectory::create(result.directory);
  result.stop = run_campaign({plan, context_.rules, directory, context_.interrupt_signals, context_.observer,
                              list_calibration_runs(), /*restarts_time_limit=*/false, /*is_trial=*/true})
                    .stop_reason;
  load_runs(directory, 1, [&](const Run& run) {
    if (!has_result(run)) return;
    ++(run.outcome == Outcome::skip ? result.skip_count : result.rate.run_count);
    if (is_failure(run))
      ++(run.signature == signature_ ? result.rate.failure_count : result.other_failure_count);
  });
  log_decision("trial", "{}: the signature {} in {} runs, and {} had a different failure; stop reason: {}",
               directory.get_path(), result.rate.failure_count != 0 ? "appeared" : "did not appear",
               result.rate.run_count, result.other_failure_count, get_enum_name(result.stop));
  return result;
}

void set_chaos_value(std::vector<Assignment>& settings, const std::string& value) {
  for (Assignment& setting : settings) {
    if (setting.name == chaos_setting_name) setting.value = value;
  }
}

}  // namespace hangtrap::harness
