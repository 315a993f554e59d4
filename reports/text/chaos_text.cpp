#include "reports/text/chaos_text.hpp"

#include <fmt/format.h>

#include <set>

#include "os/text_fields.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_described_delay_count = 3;
/// A failure that is less frequent than this is worth provoking.
constexpr double rare_failure_rate = 0.05;

std::string format_site_location(const ChaosSite& site) {
  std::string address = fmt::format("{}+{:#x}", os::get_file_name(site.module), to_integer(site.offset));
  if (!site.location) return address;
  if (site.location->line)
    return fmt::format("{}:{}", os::get_file_name(site.location->file), *site.location->line);
  return fmt::format("{} ({})", strip_function_parameters(site.location->function), address);
}

std::string format_delay_event(const ChaosSite& site) {
  if (site.call == "thread_start") return "at the start of the thread created";
  if (site.call == "thread_exit") return "at the exit of the thread created";
  if (site.call == "child_start") return "at the start of the child forked";
  return fmt::format("{} {}", site.is_after ? "after" : "before", site.call);
}

std::string describe_perturbations(const ChaosSchedule& schedule) {
  std::vector<std::string> parts;
  const size_t described_count = std::min(schedule.delays.size(), max_described_delay_count);
  for (const ChaosDelay& delay : std::span(schedule.delays).last(described_count))
    parts.push_back(to_string(delay));
  if (schedule.delays.size() > described_count)
    parts.push_back(format_count(schedule.delays.size() - described_count, "earlier delay"));
  if (schedule.restricts_affinity) parts.emplace_back("threads that share one CPU");
  if (schedule.has_load) parts.emplace_back("background load");
  return parts.empty() ? "no delay" : fmt::format("{}", fmt::join(parts, " and "));
}

std::string format_lock_stack(const std::vector<ChaosSite>& stack) {
  std::vector<std::string> frames;
  for (const ChaosSite& frame : stack) {
    const bool has_line_and_name =
        frame.location && frame.location->line && !frame.location->function.empty();
    frames.push_back(has_line_and_name
                         ? fmt::format("{} ({})", strip_function_parameters(frame.location->function),
                                       format_site_location(frame))
                         : format_site_location(frame));
  }
  return fmt::format("{}", fmt::join(frames, " < "));
}

/// Returns true if a thread of a finding is blocked in the call at the top of `stack`.
bool is_blocked_in_finding(const std::vector<ChaosSite>& stack, const ReportData& report_data) {
  if (stack.empty()) return false;
  const ChaosSite& site = stack.front();
  const auto has_site = [&](const Process& process) {
    return std::ranges::any_of(process.frames, [&](const Frame& frame) {
      if (site.location && site.location->line)
        return frame.line == site.location->line && frame.file == site.location->file;
      return frame.offset == site.offset && process.get_module_path(frame) == site.module;
    });
  };
  return std::ranges::any_of(report_data.findings, [&](const FindingDetails& finding) {
    return finding.snapshot && std::ranges::any_of(finding.snapshot->get_processes(), has_site);
  });
}

std::set<std::string_view> collect_chaos_values(const ReportData& report_data) {
  std::set<std::string_view> values;
  for (const Configuration& configuration : report_data.campaign->configurations)
    values.insert(get_chaos_value(configuration));
  return values;
}

bool has_fixed_delays(const ReportData& report_data) {
  return std::ranges::any_of(collect_chaos_values(report_data),
                             [](std::string_view value) { return !value.empty() && value != "on"; });
}

/// Returns the names of the modules that have delays in the findings of `before`, and another build in
/// `after`.
std::set<std::string_view> find_rebuilt_modules(const ReportData& before, const ReportData& after) {
  std::set<std::string_view> names;
  for (const FindingDetails& finding : before.findings) {
    if (!finding.run.chaos) continue;
    for (const ChaosDelay& delay :
         finding.reduced_delays ? finding.reduced_delays->delays : finding.run.chaos->delays) {
      const std::string_view name = os::get_file_name(delay.site.module);
      const auto& libraries = after.post_run_state.libraries;
      if (!delay.site.build_id.empty() &&
          std::ranges::count(libraries, delay.site.build_id, &Module::build_id) == 0 &&
          std::ranges::any_of(libraries, [](const Module& library) { return !library.build_id.empty(); }))
        names.insert(name);
    }
  }
  return names;
}

}  // namespace

std::string to_string(const ChaosDelay& delay) {
  std::vector<std::string> conditions;
  if (delay.thread_index) conditions.push_back(fmt::format("thread {}", *delay.thread_index));
  if (delay.visit) conditions.push_back(fmt::format("visit {}", *delay.visit));
  const double milliseconds = Seconds(delay.duration).count() * 1000;
  return fmt::format(
      "a {} ms delay {} at {}{}",
      milliseconds < 10 ? fmt::format("{:.2g}", milliseconds) : fmt::format("{:.0f}", milliseconds),
      format_delay_event(delay.site), format_site_location(delay.site),
      conditions.empty() ? "" : fmt::format(" ({})", fmt::join(conditions, ", ")));
}

std::string describe_reduced_delays(const ChaosSchedule& schedule, Outcome outcome) {
  const char* verb = outcome == Outcome::hang ? "Hangs" : outcome == Outcome::crash ? "Crashes" : "Fails";
  const std::string provoked_rate = schedule.provoked_run_count == 0
                                        ? "at an unmeasured rate"
                                        : fmt::format("in {} of {}", schedule.provoked_failure_count,
                                                      format_count(schedule.provoked_run_count, "run"));
  return fmt::format(
      "{} {} with {}{}", verb, provoked_rate, describe_perturbations(schedule),
      schedule.natural_run_count == 0
          ? ""
          : fmt::format("; {} in {} without", schedule.natural_failure_count, schedule.natural_run_count));
}

std::vector<std::string> describe_provocation(const FindingDetails& finding) {
  if (finding.reduced_delays) return {describe_reduced_delays(*finding.reduced_delays, finding.run.outcome)};
  const std::optional<ChaosRecord>& record = finding.run.chaos;
  if (!record) return {};
  return {fmt::format(
      "Provoked: run {} had {}{}", finding.run.number, describe_perturbations(make_chaos_schedule(*record)),
      record->seed != 0 ? fmt::format("; repeat it with --chaos-seed {}", record->seed) : "")};
}

std::vector<std::pair<std::string, analysis::FailureRate>> list_labelled_rates(
    const ReportData& report_data) {
  analysis::FailureRate natural;
  analysis::FailureRate provoked;
  for (size_t index = 0; index < report_data.results.size(); ++index)
    (is_provoked(report_data.campaign->configurations[index]) ? provoked : natural) +=
        report_data.results[index].rate;
  std::vector<std::pair<std::string, analysis::FailureRate>> rates;
  if (natural.run_count != 0) rates.emplace_back(provoked.run_count != 0 ? " without chaos" : "", natural);
  if (provoked.run_count != 0) rates.emplace_back(" under chaos", provoked);
  return rates;
}

std::vector<std::string> list_chaos_remarks(const ReportData& report_data) {
  std::vector<std::string> lines;
  if (!report_data.campaign) return lines;
  if (report_data.delayed_run_count == uint64_t{0})
    lines.emplace_back(
        has_fixed_delays(report_data)
            ? "No delay was injected: no run reached the given sites, which change with each build"
            : "No delay was injected in any run");
  std::set<std::set<std::string>> described_pairs;
  for (const LockOrderInversion& inversion : report_data.lock_order_inversions) {
    const std::string first = format_lock_stack(inversion.first_stack);
    const std::string second = format_lock_stack(inversion.second_stack);
    const bool was_hit = is_blocked_in_finding(inversion.first_stack, report_data) &&
                         is_blocked_in_finding(inversion.second_stack, report_data);
    if (was_hit || !described_pairs.insert({first, second}).second) continue;
    lines.push_back(fmt::format(
        "Hint: two threads acquired two locks in opposite orders, which can deadlock but did not. One "
        "acquired its second lock in {}; the other in {}",
        first, second));
  }
  return lines;
}

std::optional<std::string> suggest_chaos_step(const ReportData& report_data) {
  if (!report_data.campaign || report_data.rate.run_count == 0) return std::nullopt;
  if (!report_data.findings.empty() && report_data.findings.front().run.chaos) {
    if (report_data.findings.front().reduced_delays || collect_chaos_values(report_data).contains("delays"))
      return std::nullopt;
    return "Reduce the delays to those that cause the failure: hangtrap shrink DIR.";
  }
  if (std::ranges::any_of(report_data.campaign->configurations, is_provoked) ||
      report_data.rate.get_value() >= rare_failure_rate)
    return std::nullopt;
  return "If the failure depends on timing, rerun with --chaos, which injects delays to make it frequent.";
}

bool has_ineffective_delays(const ReportData& before, const ReportData& after) {
  return has_fixed_delays(after) &&
         (after.delayed_run_count == uint64_t{0} || !find_rebuilt_modules(before, after).empty());
}

std::vector<std::string> list_chaos_warnings(const ReportData& before, const ReportData& after) {
  std::vector<std::string> lines;
  const bool was_provoked = std::ranges::any_of(before.campaign->configurations, is_provoked);
  const bool is_now_provoked = std::ranges::any_of(after.campaign->configurations, is_provoked);
  if (was_provoked != is_now_provoked)
    lines.push_back(
        fmt::format("Only the {} campaign ran under --chaos; provoked and natural rates are not compared",
                    was_provoked ? "earlier" : "later"));
  if (!was_provoked || !is_now_provoked) return lines;
  if (collect_chaos_values(before) != collect_chaos_values(after))
    lines.emplace_back(
        "The campaigns differ in their chaos setting; only runs with the same setting are compared");
  if (const auto names = find_rebuilt_modules(before, after); !names.empty())
    lines.push_back(
        fmt::format("The earlier failures were provoked at sites in {} that no longer exist, since the "
                    "later campaign did not load that build",
                    fmt::join(names, ", ")));
  if (has_ineffective_delays(before, after))
    lines.emplace_back(
        "The later campaign's fixed delays do not apply to its program; repeat it with --chaos");
  if (collect_chaos_values(before).contains("on"))
    lines.emplace_back(
        "--chaos repeats the delays that led to a failure, so its runs are not independent and the p-value "
        "is too low");
  return lines;
}

}  // namespace hangtrap::reports
