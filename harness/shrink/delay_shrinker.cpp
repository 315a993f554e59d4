#include "harness/shrink/delay_shrinker.hpp"

#include "evidence/json.hpp"
#include "harness/shrink/delay_search.hpp"
#include "harness/shrink/trial_series.hpp"

namespace hangtrap::harness {
namespace {

constexpr size_t max_tracked_seed_count = 256;
constexpr size_t max_tried_seed_count = 5;
constexpr uint64_t natural_trial_run_count = 1000;
constexpr Duration max_natural_trial_duration = 5min;

/// Collects the schedules of the runs that had one failure.
class FailingSchedules {
 public:
  void add_run(const Run& run, bool has_target_failure) {
    if (!run.chaos) return;
    const auto entry = entries_.find(run.chaos->seed);
    if (entry != entries_.end()) entry->second.rate += {has_target_failure ? 1U : 0U, 1};
    ChaosSchedule schedule = make_chaos_schedule(*run.chaos);
    const bool is_perturbed = !schedule.delays.empty() || schedule.has_load || schedule.restricts_affinity;
    if (entry == entries_.end() && has_target_failure && is_perturbed &&
        entries_.size() < max_tracked_seed_count)
      entries_[run.chaos->seed] = {std::move(schedule), {1, 1}};
  }

  /// The most reliable come first, and among equals the shortest.
  std::vector<ChaosSchedule> list_best() const {
    std::vector<const Entry*> sorted;
    for (const auto& entry : entries_) sorted.push_back(&entry.second);
    std::ranges::sort(sorted, {}, [](const Entry* entry) {
      return std::pair(-entry->rate.get_confidence_interval().first, entry->schedule.delays.size());
    });
    std::vector<ChaosSchedule> schedules;
    for (const Entry* entry : std::span(sorted).first(std::min(sorted.size(), max_tried_seed_count)))
      schedules.push_back(entry->schedule);
    return schedules;
  }

 private:
  struct Entry {
    ChaosSchedule schedule;
    analysis::FailureRate rate;
  };

  std::map<uint64_t, Entry> entries_;
};

}  // namespace

DelayShrinkResult shrink_delays(const CampaignContext& context, const ShrinkTarget& target,
                                const std::string& stored_signature, Duration budget,
                                const std::function<void(const std::string&)>& on_trial_start) {
  const Deadline deadline = make_deadline(budget);
  const ConfigurationMatrix matrix(context.plan);
  FailingSchedules failing_schedules;
  TrialSeries trials(context, matrix, target.signature, [&](const Run& run) {
    if (run.configuration == target.configuration)
      failing_schedules.add_run(run, is_failure(run) && run.signature == stored_signature);
  });
  DelayShrinkResult result;
  const auto run_with_chaos = [&](const std::string& chaos_value, TrialSeries::Request request) {
    request.settings = matrix.resolved_configurations.at(target.configuration).assignments;
    set_chaos_value(request.settings, chaos_value);
    const TrialSeries::Result trial = trials.run_trial(request);
    result.stop = trial.stop;
    return trial.rate;
  };
  const auto can_continue = [&] { return result.stop == StopReason::done && Clock::now() < deadline; };
  result.schedule = reduce_delays(failing_schedules.list_best(), [&](const ChaosSchedule& schedule,
                                                                     uint64_t run_count, bool until_failure) {
    if (!can_continue()) return analysis::FailureRate{};
    on_trial_start(fmt::format("trying up to {}: {}", format_count(run_count, "run"),
                               format_count(schedule.delays.size(), "delay")));
    const std::string path =
        fmt::format("{}/delays-{}.json", trials.ensure_directory(), trials.get_trial_count() + 1);
    os::replace_file(path, to_json_line(schedule));
    return run_with_chaos(path,
                          {.run_count = run_count, .until_failure = until_failure, .deadline = deadline});
  });
  if (!result.schedule) return result;
  if (can_continue()) {
    on_trial_start(fmt::format("trying up to {}: no delays", format_count(natural_trial_run_count, "run")));
    const Duration time_limit =
        std::min(max_natural_trial_duration, std::chrono::ceil<Duration>(deadline - Clock::now()) / 2);
    const analysis::FailureRate rate = run_with_chaos("off", {.run_count = natural_trial_run_count,
                                                              .until_failure = false,
                                                              .deadline = make_deadline(time_limit)});
    result.schedule->natural_failure_count = rate.failure_count;
    result.schedule->natural_run_count = rate.run_count;
  }
  result.path = get_chaos_schedule_path(context.output_directory.get_path(), stored_signature);
  os::replace_file(result.path, to_json_line(*result.schedule));
  return result;
}

}  // namespace hangtrap::harness
