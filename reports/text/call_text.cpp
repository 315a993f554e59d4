#include "reports/text/call_text.hpp"

#include <fmt/format.h>

#include <set>

#include "analysis/calls/allocation_size.hpp"
#include "evidence/gpu_apis.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

using std::chrono::nanoseconds;

constexpr size_t max_listed_call_count = 3;

std::string format_operands(const std::vector<Operand>& operands);

std::string format_operand_value(const Operand& operand) {
  switch (operand.kind) {
    case OperandKind::structure:
      return operand.numbers.empty() ? "null" : '{' + format_operands(operand.fields) + '}';
    case OperandKind::name:
    case OperandKind::options:
      return '"' + operand.text + '"';
    case OperandKind::sizes:
      return operand.numbers.empty() ? "null" : fmt::format("[{}]", fmt::join(operand.numbers, ", "));
    case OperandKind::properties:
      return fmt::format("[{:#x}]", fmt::join(operand.numbers, ", "));
    case OperandKind::callback:
      return "non-null";
    case OperandKind::handles:
      return '[' + operand.symbolic_name + ']';
    case OperandKind::number:
    case OperandKind::count:
      return operand.get_number() == UINT64_MAX ? "UINT64_MAX" : std::to_string(operand.get_number());
    default:
      return !operand.symbolic_name.empty() ? std::string(operand.symbolic_name)
             : operand.numbers.empty()      ? "null"
                                            : fmt::format("{:#x}", operand.get_number());
  }
}

std::string format_operands(const std::vector<Operand>& operands) {
  std::vector<std::string> parts;
  for (const Operand& operand : operands) {
    const bool is_empty =
        operand.numbers.empty() && operand.text.empty() && operand.kind != OperandKind::kernel_value;
    if (operand.is_output() || is_empty || (operand.kind == OperandKind::count && operand.name != "length"))
      continue;
    const std::string value = format_operand_value(operand);
    parts.push_back(value.starts_with(operand.name + ' ') ? value : operand.name + '=' + value);
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

/// "clBuildProgram on device 1".
std::string format_call_target(const GpuCall& call) {
  std::string text = call.name;
  if (!call.kernel.empty()) text += " of " + call.kernel;
  if (!call.devices.empty())
    text += fmt::format(" on device{} {}", call.devices.size() > 1 ? "s" : "", fmt::join(call.devices, ", "));
  return text;
}

std::string format_call_time(nanoseconds time) {
  if (time >= 10ms) return hangtrap::format_duration(std::chrono::round<Duration>(time));
  const double microsecond_count = std::chrono::duration<double, std::micro>(std::max(time, 0ns)).count();
  return microsecond_count >= 1000
             ? fmt::format("{:.1f} ms", microsecond_count / 1000)
             : fmt::format("{:.{}f} us", microsecond_count, microsecond_count < 10 ? 1 : 0);
}

/// Returns the root-cause thread's outermost pending call, or else the oldest pending call, or null.
const GpuCall* find_stuck_call(const CallDigest& calls, const Snapshot* snapshot) {
  const bool has_root_cause_thread = snapshot != nullptr && !snapshot->diagnosis->root_cause_threads.empty();
  const GpuCall* oldest = nullptr;
  for (const GpuCall& call : calls.timeline) {
    if (call.duration) continue;
    if (has_root_cause_thread && call.tid == snapshot->diagnosis->root_cause_threads.front().tid)
      return &call;
    if (oldest == nullptr) oldest = &call;
  }
  return oldest;
}

std::string describe_call_state(const CallDigest& calls, const Snapshot* snapshot) {
  const GpuCall* stuck_call = find_stuck_call(calls, snapshot);
  if (stuck_call == nullptr) {
    const GpuCall& last = calls.timeline.back();
    return fmt::format("No thread is in a GPU call; the last was {}, by thread {}, {}{} before the end",
                       format_call_target(last), last.tid, last.duration == 0ns ? "at most " : "",
                       format_call_time(calls.capture_time - last.start - *last.duration));
  }
  const bool is_hung = snapshot != nullptr && !snapshot->crash;
  std::string text =
      is_hung
          ? fmt::format("Thread {} has been {} {} for {}", stuck_call->tid,
                        stuck_call->repeat_count ? "polling" : "in", format_call_target(*stuck_call),
                        format_call_time(calls.capture_time - stuck_call->start))
          : fmt::format("Thread {} was in {} at the end", stuck_call->tid, format_call_target(*stuck_call));
  std::set<pid_t> listed_tids{stuck_call->tid};
  std::vector<std::string> other_threads;
  const auto list_calls_if = [&](auto overlaps) {
    for (const GpuCall& call : calls.timeline) {
      if (overlaps(call) && other_threads.size() < max_listed_call_count &&
          listed_tids.insert(call.tid).second)
        other_threads.push_back(fmt::format("thread {} {} in {}", call.tid,
                                            call.duration || !is_hung ? "was" : "is",
                                            format_call_target(call)));
    }
  };
  list_calls_if([](const GpuCall& call) { return !call.duration; });
  list_calls_if([&](const GpuCall& call) {
    return call.duration && call.start <= stuck_call->start &&
           call.start + *call.duration > stuck_call->start;
  });
  return other_threads.empty() ? text : fmt::format("{}, while {}", text, fmt::join(other_threads, " and "));
}

std::string format_call_line(const GpuCall& call) {
  return fmt::format("{}({}){} -> {}", call.name, format_call_arguments(call),
                     format_call_target(call).substr(call.name.size()), format_call_result(call));
}

}  // namespace

std::string format_call_arguments(const GpuCall& call) {
  return format_operands(call.arguments);
}

std::string format_call_result(const GpuCall& call) {
  if (!call.duration)
    return call.repeat_count ? "still unfinished after " + format_count(*call.repeat_count, "poll")
                             : "has not returned";
  std::string text = call.is_not_ready && !get_api_descriptor(call.api).not_ready_status
                         ? "unfinished"
                         : std::string(call.status);
  for_each_operand(call, [&](const Operand& operand) {
    if (operand.is_output() && !operand.numbers.empty()) text += ", " + operand.symbolic_name;
  });
  return text;
}

std::string format_call_duration(const GpuCall& call, const CallDigest& calls) {
  if (call.duration == 0ns) return "untimed";
  return (call.is_untimed && call.duration ? "< " : "") +
         format_call_time(call.duration.value_or(calls.capture_time - call.start));
}

std::vector<std::string> describe_recorded_calls(const CallDigest& calls, const Snapshot* snapshot) {
  std::vector<std::string> lines;
  if (!calls.timeline.empty()) lines.push_back(describe_call_state(calls, snapshot));
  if (const GpuCall* stuck_call = find_stuck_call(calls, snapshot))
    lines.push_back(
        fmt::format("Pending call: {}({})", stuck_call->name, format_call_arguments(*stuck_call)));
  if (calls.waits_for_unset_event) lines.emplace_back("It waits for a user event that the program never set");
  if (calls.live_allocations != 0)
    lines.push_back(fmt::format("Live: {}, {} in total", format_count(calls.live_allocations, "allocation"),
                                format_byte_size(calls.live_bytes)));
  std::vector<std::string> errors;
  for (const GpuCall& call : calls.errors) {
    if (errors.size() < max_listed_call_count)
      errors.push_back(fmt::format("{} returned {} ({})", call.name, call.status,
                                   format_count(call.repeat_count.value_or(1), "time")));
  }
  if (!errors.empty())
    lines.push_back(fmt::format("Failed calls: {}{}", fmt::join(errors, "; "),
                                calls.errors.size() > max_listed_call_count ? "; ..." : ""));
  for (const MissingEvidence& missing_item : calls.missing_evidence)
    lines.push_back(fmt::format("Not recorded: {}: {}", missing_item.item, missing_item.reason));
  return lines;
}

void write_allocations(TextWriter& writer, const CallDigest& calls) {
  for (const GpuCall& call : calls.allocations)
    writer.write_line(fmt::format("{:>10}  {}",
                                  format_byte_size(analysis::get_allocation_size(call).value_or(0)),
                                  format_call_line(call)));
  if (calls.live_allocations > calls.allocations.size())
    writer.write_line(
        fmt::format("... and {} smaller ones", calls.live_allocations - calls.allocations.size()));
}

void write_failed_calls(TextWriter& writer, const CallDigest& calls) {
  for (const GpuCall& call : calls.errors)
    writer.write_line(fmt::format("{}, for example on thread {}: {}",
                                  format_count(call.repeat_count.value_or(1), "time"), call.tid,
                                  format_call_line(call)));
}

void write_calls(TextWriter& writer, const CallDigest& calls) {
  writer.write_line(fmt::format(
      "The last calls of each thread, of {} in total: start in seconds, thread, duration", calls.call_count));
  for (const GpuCall& call : calls.timeline) {
    writer.write_line(fmt::format("{:12.6f} {:>8} {:>10}  {}", Seconds(call.start).count(), call.tid,
                                  format_call_duration(call, calls), format_call_line(call)));
  }
  writer.start_paragraph();
  if (!calls.allocations.empty()) writer.write_line("Live allocations");
  write_allocations(writer, calls);
  writer.start_paragraph();
  if (!calls.errors.empty()) writer.write_line("Calls that returned an error");
  write_failed_calls(writer, calls);
}

}  // namespace hangtrap::reports
