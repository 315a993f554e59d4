#include "reports/text/next_steps.hpp"

#include "analysis/regex.hpp"
#include "reports/model/vendor_detection.hpp"
#include "reports/text/chaos_text.hpp"
#include "reports/text/collective_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

bool is_lock_cycle(const Diagnosis& diagnosis) {
  constexpr WaitKind lock_kinds[] = {WaitKind::mutex,       WaitKind::rwlock,       WaitKind::openmp_lock,
                                     WaitKind::python_lock, WaitKind::python_rlock, WaitKind::file_lock};
  return diagnosis.root_cause_threads.size() > 1 &&
         std::ranges::all_of(diagnosis.wait_for, [&](const WaitEdge& edge) {
           const bool is_in_cycle =
               std::ranges::count(diagnosis.root_cause_threads, edge.from.thread.value_or(0),
                                  &ThreadLocation::tid) != 0;
           return !is_in_cycle || std::ranges::count(lock_kinds, edge.on) != 0;
         });
}

constexpr size_t max_next_step_count = 4;
/// With fewer failures, the confidence interval of the rate spans more than a factor of five.
constexpr uint64_t min_failure_count_for_rate = 5;

}  // namespace

std::vector<std::string> suggest_next_steps(const ReportData& report_data) {
  std::vector<std::string> steps;
  const Snapshot* snapshot = report_data.get_primary_snapshot();
  const std::optional<std::string> chaos_step = suggest_chaos_step(report_data);
  if (report_data.findings.empty() && chaos_step) return {*chaos_step};
  if (report_data.campaign ? report_data.findings.empty() : snapshot->diagnosis->is_working()) return steps;
  if (report_data.session_result && report_data.session_result->stop_reason == StopReason::gpu_unresponsive)
    steps.emplace_back("Save the kernel log, then request a GPU reset or a reboot.");
  for (const analysis::Hint& hint :
       report_data.findings.empty() ? report_data.hints : report_data.findings.front().hints)
    steps.push_back("Check this: " + to_string(hint) + '.');
  for (size_t index = 0; snapshot != nullptr && index < snapshot->diagnosis->known_hangs.size(); ++index) {
    if (const SettingText& next = snapshot->diagnosis->known_hangs[index].next_steps; !next.empty())
      steps.push_back(next);
  }
  const bool is_application_bug = report_data.get_primary_attribution() == Attribution::application;
  if (snapshot != nullptr && snapshot->drill)
    return {"This hang was intentional (the drill scenario). Run your own program the same way."};
  const auto add_chaos_step = [&](std::vector<std::string> list) {
    if (chaos_step) list.push_back(*chaos_step);
    return list;
  };
  if (const char* advice = snapshot != nullptr ? get_collective_advice(*snapshot->diagnosis) : nullptr) {
    steps.emplace_back(advice);
    return add_chaos_step(std::move(steps));
  }
  if (is_application_bug && snapshot != nullptr && snapshot->diagnosis->kind == HangKind::deadlock)
    return add_chaos_step(
        {is_lock_cycle(*snapshot->diagnosis)
             ? "The lock cycle is in the program's own code: acquire the locks in a consistent order."
             : "The deadlock is in the program's own code: find the code path that should have ended the "
               "last wait."});
  if (is_application_bug && report_data.campaign && is_caused_by_unset_event(report_data.findings.front()))
    return {"Call clSetUserEventStatus on every code path, including error paths."};
  steps = add_chaos_step(std::move(steps));
  const bool is_in_runtime =
      snapshot != nullptr && !snapshot->diagnosis->root_cause_threads.empty() &&
      analysis::Regex("^(cl|ze)[A-Z]").is_found_in(snapshot->diagnosis->root_cause_threads.front().api);
  if (is_in_runtime && report_data.campaign && report_data.campaign->scenario.empty())
    steps.emplace_back(
        report_data.findings.front().calls
            ? "Generate a reproducer for the vendor that contains none of your code: hangtrap reproducer DIR "
              "--verify."
            : "Rerun with --record to get the preceding GPU calls and a reproducer without your "
              "code.");
  if (!report_data.campaign) {
    steps.emplace_back(
        "Run the program under hangtrap run to measure the failure rate and which settings affect it.");
  } else if (!report_data.hardware_effects.empty() &&
             report_data.hardware_groups[report_data.hardware_effects.front().levels.front()].kind ==
                 analysis::HardwareGroupKind::node) {
    steps.emplace_back(
        "Exclude the failing nodes (sbatch --exclude), and send this report to the cluster administrators.");
  } else if (!report_data.effects.empty()) {
    steps.emplace_back(
        "Use a passing setting as a workaround; hangtrap shrink finds the smallest failing configuration.");
  } else if (!report_data.order_patterns.empty() &&
             report_data.order_patterns.front().kind == analysis::OrderKind::from_then_on) {
    steps.emplace_back("Find what changed at that run: check the kernel log and look for leaked GPU memory.");
  } else {
    if (report_data.rate.failure_count < min_failure_count_for_rate &&
        report_data.rate.failure_count != report_data.rate.run_count)
      steps.emplace_back(
          "Too few failures for a precise rate: continue with hangtrap resume and --runs or --for.");
    const std::string try_set_name = is_application_bug ? "" : get_vendor_try_set(infer_vendor(report_data));
    steps.push_back(!try_set_name.empty()
                        ? fmt::format("Find a setting that affects the failure: --try {} varies those that "
                                      "the vendor will ask about.",
                                      try_set_name)
                        : "Find a setting that affects the failure: --vary compares several values.");
  }
  if (report_data.campaign)
    steps.emplace_back(
        "After a change, repeat the campaign: hangtrap compare reports whether the failure is fixed.");
  steps.resize(std::min(steps.size(), max_next_step_count));
  return steps;
}

}  // namespace hangtrap::reports
