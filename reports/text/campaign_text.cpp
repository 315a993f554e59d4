#include <fmt/format.h>

#include "analysis/kernel_log.hpp"
#include "evidence/gpu_cores.hpp"
#include "evidence/watched_job.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"
#include "reports/text/call_text.hpp"
#include "reports/text/chaos_text.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/kernel_log_text.hpp"
#include "reports/text/queue_text.hpp"
#include "reports/text/statistics_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

const char* describe_verdict_reason(VerdictReason reason) {
  switch (reason) {
    case VerdictReason::stall_option:
      return "--stall";
    case VerdictReason::timeout_option:
      return "--timeout";
    case VerdictReason::heartbeat_deadline:
      return "the timeout set by the program's heartbeat";
    case VerdictReason::scenario_limit:
      return "the scenario's hang timeout";
    case VerdictReason::default_timeout:
      return "the default hang timeout, used until a run has passed";
    case VerdictReason::learned:
      return "the hang timeout learned from passing runs";
    case VerdictReason::progress_interval:
      return "the hang timeout learned from this run's progress intervals";
    case VerdictReason::first_on_gpu:
      return "the hang timeout, extended so that the GPU driver's own timeouts can expire";
    case VerdictReason::known_signature:
      return "the reduced timeout for a signature that has already exceeded the full timeout";
    case VerdictReason::extended:
      return "the hang timeout, extended because the run had background activity or waited for an external "
             "peer";
    case VerdictReason::not_observed:
      return "the hang timeout, extended because some of the run's tasks could not be inspected";
    case VerdictReason::stopped:
      return "the timeout for a run that remains stopped";
    case VerdictReason::few_passes:
      return "the hang timeout, extended because few runs have passed";
    case VerdictReason::timed_wait:
      return "the hang timeout, extended until a thread's own timeout has expired";
    case VerdictReason::overdue:
      return "the limit on a run's duration, learned from passing runs";
    case VerdictReason::campaign_ended:
      return "the end of the campaign, when the run had exceeded the threshold for a failure";
    case VerdictReason::runner_timeout:
      return "the timeout of the run's own test runner, wrapper or framework";
    case VerdictReason::proven_deadlock:
      break;
  }
  return "a proven deadlock, which needs no timeout";
}

/// Returns text such as "test io.read failed: ValueError: bad header (io.py:31)".
std::string describe_named_failure(const Run& run) {
  std::vector<std::string> parts{run.test.empty() ? "" : fmt::format("test {} failed", run.test),
                                 run.exception_type, get_run_message(run)};
  std::erase(parts, "");
  std::string text = fmt::format("{}", fmt::join(parts, ": "));
  const auto& location = run.failure_location;
  if (!location) return text;
  return fmt::format("{} ({}{})", text, os::get_file_name(location->file),
                     location->line ? fmt::format(":{}", *location->line) : "");
}

std::string add_run_context(std::string text, const Run& run) {
  if (run.failed_rank && !text.starts_with(fmt::format("rank {} ", *run.failed_rank)))
    text = fmt::format("rank {}: {}", *run.failed_rank, text);
  text += format_kernel_events(analysis::list_kernel_events(run.kernel_log));
  return run.phase ? fmt::format("{} ({})", text, to_string(*run.phase)) : text;
}

}  // namespace

std::string format_finding_count(const FindingDetails& finding) {
  if (finding.stall)
    return format_count(finding.count, "stall") + (finding.stall->recovered ? " that recovered" : "");
  switch (finding.run.outcome) {
    case Outcome::crash:
      return fmt::format("{} crash{}", finding.count, finding.count == 1 ? "" : "es");
    case Outcome::fail:
      return format_count(finding.count, "failure");
    case Outcome::lost:
      return format_count(finding.count, "lost run");
    default:
      return format_count(finding.count, get_enum_name(finding.run.outcome));
  }
}

std::string get_run_message(const Run& run) {
  if (!run.scenario_message.empty()) return run.scenario_message;
  if (!run.exception_message.empty()) return run.exception_message;
  if (!run.matches.empty()) return run.matches.front().line;
  // In a bundle, redaction leaves only the runtime errors of the message.
  return run.message.empty() && run.outcome == Outcome::fail
             ? fmt::format("{}", fmt::join(run.runtime_errors, ", "))
             : std::string(run.message);
}

std::string format_id_ranges(std::vector<pid_t> ids) {
  std::ranges::sort(ids);
  std::string text;
  for (size_t first = 0, last = 0; first < ids.size(); first = ++last) {
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ", ", ids[first]);
    if (last > first) text += fmt::format("{}{}", last == first + 1 ? ", " : "-", ids[last]);
  }
  return text;
}

std::string to_string(const MissingEvidence& missing_item) {
  std::string subject = missing_item.item;
  if (!missing_item.location.empty()) subject += fmt::format(" ({})", missing_item.location);
  if (!missing_item.threads.empty())
    subject += fmt::format(" of thread{} {}", missing_item.threads.size() == 1 ? "" : "s",
                           format_id_ranges(missing_item.threads));
  if (missing_item.pid && missing_item.threads.empty())
    subject += fmt::format(" of process {}", *missing_item.pid);
  return subject + ": " + missing_item.reason;
}

std::string format_kernel_events(const std::vector<SettingText>& events) {
  return events.empty() ? "" : fmt::format("; the kernel logged: {}", fmt::join(events, ", "));
}

std::string to_string(const Phase& phase) {
  const std::string name = phase.name.empty() ? "" : "phase " + phase.name;
  return phase.iteration ? fmt::format("{}{}iteration {}", name, name.empty() ? "" : ", ", *phase.iteration)
                         : name;
}

std::string to_string(const Verdict& verdict) {
  std::string text = describe_verdict_reason(verdict.reason);
  if (verdict.reason != VerdictReason::proven_deadlock)
    text += ", " + hangtrap::format_duration(verdict.timeout);
  std::vector<std::string> inputs;
  if (verdict.pass_count) inputs.push_back(format_count(*verdict.pass_count, "passing run"));
  if (verdict.healthy_run_duration)
    inputs.push_back("longest passing run: " + hangtrap::format_duration(*verdict.healthy_run_duration));
  if (verdict.healthy_no_progress_duration)
    inputs.push_back("longest healthy interval without progress: " +
                     hangtrap::format_duration(*verdict.healthy_no_progress_duration));
  if (!inputs.empty()) text += fmt::format(" ({})", fmt::join(inputs, "; "));
  return text;
}

std::string format_summary(const Run& run, const Snapshot* snapshot) {
  std::string text;
  if (run.outcome == Outcome::lost) {
    return (run.node_rebooted ? "the machine went down during the run and was rebooted"
                              : "hangtrap was killed while terminating a hung run") +
           (snapshot != nullptr ? "; it was " + format_summary(*snapshot) : "") +
           format_kernel_events(analysis::list_kernel_events(run.kernel_log));
  }
  if (run.outcome == Outcome::fail && !is_gpu_fault(run) &&
      (!run.test.empty() || !run.exception_type.empty()))
    return add_run_context(describe_named_failure(run), run);
  if (run.outcome == Outcome::timeout) {
    text = run.verdict && run.verdict->healthy_run_duration
               ? fmt::format("still running after {}, while no passing run took more than {}",
                             hangtrap::format_duration(run.duration),
                             hangtrap::format_duration(*run.verdict->healthy_run_duration))
               : "still making progress at --timeout";
  } else if (is_gpu_fault(run)) {
    text = "GPU fault";
  } else if (run.outcome == Outcome::fail) {
    text = fmt::format("{}exit status {}", run.matches.empty() ? "" : "--fail-on matched, with ",
                       run.exit_code.value_or(0));
  } else {
    text = snapshot != nullptr  ? format_summary(*snapshot)
           : run.signal.empty() ? get_enum_name(run.outcome)
                                : "killed by " + run.signal;
  }
  if (run.verdict && run.verdict->is_unconfirmed()) text = "unconfirmed: " + text;
  if (!run.exception_type.empty()) text += ", uncaught " + run.exception_type;
  if (run.outcome == Outcome::fail && !run.scenario_message.empty()) text.clear();
  if (!get_run_message(run).empty()) text += (text.empty() ? "" : ": ") + get_run_message(run);
  if ((run.outcome == Outcome::fail || run.outcome == Outcome::timeout) && !is_gpu_fault(run) &&
      snapshot != nullptr && snapshot->diagnosis)
    text = prepend_queue_headline(*snapshot->diagnosis, text);
  // The summary of a snapshot has its own test.
  const bool has_test =
      run.outcome != Outcome::timeout && snapshot != nullptr && !snapshot->diagnosis->test.empty();
  if (!run.test.empty() && !has_test) text = fmt::format("test {}: {}", run.test, text);
  return add_run_context(text, run);
}

std::string format_summary(const FindingDetails& finding) {
  if (finding.stall) return finding.snapshot ? format_summary(*finding.snapshot) : "no progress";
  if (finding.run.signature.empty() && finding.run.outcome != Outcome::lost)
    return "too many distinct signatures to list";
  return format_summary(finding.run, finding.snapshot ? &*finding.snapshot : nullptr);
}

std::string format_headline(const FindingDetails& finding) {
  const bool has_more_runs = finding.count > finding.run_numbers.size() && !finding.stall;
  return fmt::format("{}, in run{} {}{}", format_finding_count(finding),
                     finding.run_numbers.size() == 1 ? "" : "s", fmt::join(finding.run_numbers, ", "),
                     has_more_runs ? ", ..." : "");
}

std::vector<std::string> format_details(const FindingDetails& finding) {
  // The summary of a failure already contains the phase.
  std::vector<std::string> lines = finding.snapshot
                                       ? format_details(*finding.snapshot, finding.stall.has_value())
                                       : std::vector<std::string>();
  if (finding.calls) {
    const std::vector<std::string> calls =
        describe_recorded_calls(*finding.calls, finding.snapshot ? &*finding.snapshot : nullptr);
    lines.insert(lines.begin(), calls.begin(), calls.end());
  }
  std::ranges::move(describe_provocation(finding), std::inserter(lines, lines.begin()));
  if (finding.earlier_crash)
    lines.push_back("Earlier in this run, a process crashed: " + format_summary(*finding.earlier_crash));
  if (finding.stall) {
    lines.push_back("Longest stall: " + hangtrap::format_duration(finding.stall->duration));
    if (!finding.stall->recovered)
      lines.push_back(fmt::format("Run {} then ended with outcome: {}", finding.run.number,
                                  get_enum_name(finding.run.outcome)));
  } else if (finding.run.verdict) {
    lines.push_back("Verdict based on " + to_string(*finding.run.verdict));
  }
  const std::string message = get_run_message(finding.run);
  if (std::ranges::any_of(finding.run.runtime_errors,
                          [&](const StatusText& text) { return message.find(text) == std::string::npos; }))
    lines.push_back(
        fmt::format("Runtime errors in the output: {}", fmt::join(finding.run.runtime_errors, ", ")));
  std::ranges::move(describe_unrecognized_gpu_errors(finding.run.kernel_log), std::back_inserter(lines));
  for (const analysis::Hint& hint : finding.hints) lines.push_back("Hint: " + to_string(hint));
  if (finding.unconfirmed_count != 0)
    lines.push_back(
        fmt::format("Unconfirmed: {} of {} terminated before the full timeout, after at most {} without "
                    "progress, and might have continued",
                    finding.unconfirmed_count,
                    format_count(finding.count, "run") + (finding.unconfirmed_count == 1 ? " was" : " were"),
                    hangtrap::format_duration(finding.max_unconfirmed_duration)));
  if (finding.possible_false_positive_count != 0) {
    lines.push_back(
        fmt::format("Possible false positives: {} of these were terminated early, and another run recovered "
                    "from the same code location",
                    finding.possible_false_positive_count));
  }
  const std::string& signature = finding.stall ? finding.stall->signature : finding.run.signature;
  if (!signature.empty()) lines.push_back("Signature: " + signature);
  return lines;
}

std::vector<std::string> format_overview(const ReportData& report_data) {
  const bool is_watched = report_data.campaign && is_watched_job(*report_data.campaign);
  std::vector<std::string> counts;
  for (const analysis::OutcomeCount& count : report_data.outcomes) {
    if (count.run_count == 0) continue;
    const bool is_active_job = is_watched && report_data.is_running && count.outcome == Outcome::interrupted;
    counts.push_back(
        fmt::format("{} {}", count.run_count, is_active_job ? "running" : get_enum_name(count.outcome)));
  }
  if (is_watched) return {fmt::format("Watched job: {}", fmt::join(counts, ", "))};
  std::vector lines{fmt::format("{}{}{}{}", format_count(report_data.run_count, "run"),
                                report_data.is_running ? " so far" : "", counts.empty() ? "" : ": ",
                                fmt::join(counts, ", "))};
  for (const auto& [label, rate] : list_labelled_rates(report_data))
    lines.push_back(fmt::format("{} failed{}: {}", to_string(rate), label, format_rate_with_interval(rate)));
  return lines;
}

std::vector<std::string> format_remarks(const ReportData& report_data) {
  std::vector<std::string> lines = list_chaos_remarks(report_data);
  if (report_data.results.size() == 1) {
    const analysis::ConfigurationResult& single_result = report_data.results.front();
    if (single_result.first_skip) {
      std::string message = get_run_message(*single_result.first_skip);
      if (message.empty() && single_result.first_skip->exit_code)
        message =
            fmt::format("exit status {} marks a run as not applicable", *single_result.first_skip->exit_code);
      if (!message.empty()) lines.push_back("Skipped: " + message);
    }
    if (!single_result.conclusion.empty()) lines.push_back("Passed: " + single_result.conclusion);
  }
  const auto lost = std::ranges::find(report_data.outcomes, Outcome::lost, &analysis::OutcomeCount::outcome);
  uint64_t unexplained_count = lost != report_data.outcomes.end() ? lost->run_count : 0;
  for (const FindingDetails& finding : report_data.findings)
    unexplained_count -= finding.run.outcome == Outcome::lost ? finding.count : 0;
  if (unexplained_count != 0)
    lines.push_back(
        format_count(unexplained_count, "run") +
        " started but never finished, for example because hangtrap was killed; excluded from all rates");
  if (const auto recovery_count = std::ranges::count(report_data.post_run_state.unresponsive_gpu_events, true,
                                                     &UnresponsiveGpuEvent::recovered);
      recovery_count != 0)
    lines.push_back(
        fmt::format("The GPU or driver became unresponsive, and the plan's recover command restored it {}",
                    format_count(static_cast<size_t>(recovery_count), "time")));
  for (const GpuMemoryLeak& memory_leak : report_data.post_run_state.memory_leaks)
    lines.push_back(to_string(memory_leak));
  for (const analysis::Hint& hint : report_data.hints) lines.push_back("Hint: " + to_string(hint));
  for (const DriverDump& dump : report_data.post_run_state.dumps) lines.push_back(to_string(dump));
  if (const auto& kernel_error_passes = report_data.passes_with_kernel_errors) {
    lines.push_back(
        fmt::format("{} with errors in the kernel log; in run {}: {}",
                    format_count(kernel_error_passes->count, "passing run"), kernel_error_passes->run.number,
                    fmt::join(analysis::list_kernel_events(kernel_error_passes->run.kernel_log), ", ")));
  }
  if (const auto& crash_passes = report_data.passes_with_crashes;
      crash_passes && crash_passes->earlier_crash) {
    lines.push_back(fmt::format("In {} a process crashed; in run {}: {}",
                                format_count(crash_passes->count, "passing run"), crash_passes->run.number,
                                format_summary(*crash_passes->earlier_crash)));
  }
  if (report_data.process_leak_run_count != 0) {
    lines.push_back(fmt::format("{} left processes behind, which were terminated: {}",
                                format_count(report_data.process_leak_run_count, "run"),
                                fmt::join(report_data.leaked_process_names, ", ")));
  }
  if (report_data.suspended_run_count != 0) {
    lines.push_back(fmt::format("{} temporarily stopped or suspended; that time was excluded from timeouts",
                                format_count(report_data.suspended_run_count, "run")));
  }
  if (!report_data.unkillable_pids.empty())
    lines.push_back("Processes that survived SIGKILL: " + format_id_ranges(report_data.unkillable_pids));
  if (report_data.kept_alive_pid)
    lines.push_back(fmt::format("The hung run was kept alive: gdb -p {}", *report_data.kept_alive_pid));
  return lines;
}

std::vector<std::pair<std::string, std::string>> list_system_properties(const ReportData& report_data) {
  // A core does not describe its machine.
  if (report_data.snapshot && !report_data.snapshot->source_cores.empty())
    return {{"Source", format_count(report_data.snapshot->source_cores.size(), "core file")},
            {"Date", hangtrap::format_timestamp(report_data.snapshot->capture_time)}};
  const Machine& machine = report_data.get_system_state().machine;
  std::vector<std::pair<std::string, std::string>> properties{
      {"OS", machine.os},
      {"Kernel", fmt::format("{} {}", machine.kernel, machine.architecture)},
      {"CPU", fmt::format("{}, {}", machine.cpu, format_count(machine.processor_count, "processor"))},
      {"Memory", fmt::format("{:.1f} GiB", static_cast<double>(machine.memory_bytes) / (1024 * os::MiB))},
      {"Date", hangtrap::format_timestamp(report_data.campaign ? report_data.campaign->started
                                                               : report_data.snapshot->capture_time)}};
  for (const Setting& property : machine.properties) properties.emplace_back(property.name, property.value);
  for (const Device& device : report_data.get_system_state().devices)
    properties.emplace_back("GPU", to_string(device));
  if (const auto& campaign = report_data.campaign) {
    const size_t configuration_index = report_data.get_primary_configuration();
    properties.emplace_back("Command", format_command_line(*campaign, configuration_index));
    if (campaign->jobs > 1) properties.emplace_back("Concurrent runs", std::to_string(campaign->jobs));
    for (const Variable& variable : campaign->configurations.at(configuration_index).environment)
      properties.emplace_back("Variable", variable.name + '=' + variable.value);
  }
  return properties;
}

}  // namespace hangtrap::reports
