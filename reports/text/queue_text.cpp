#include "reports/text/queue_text.hpp"

#include <fmt/format.h>

#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "os/text_fields.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_detailed_queue_count = 4;
constexpr size_t max_summary_warp_group_count = 6;
constexpr size_t max_kernel_name_length = 80;

/// Omits the return type and the parameters, and the template arguments if they make the name too long.
std::string format_kernel_name(const std::string& kernel) {
  std::string name = strip_function_parameters(kernel);
  if (name.starts_with("void ")) name.erase(0, name.find(' ') + 1);
  const size_t arguments_start = name.find('<');
  if (name.size() > max_kernel_name_length && arguments_start != std::string::npos)
    return name.substr(0, arguments_start) + "<...>";
  return name;
}

/// "8" or "(8,4)".
std::string format_dimensions(std::vector<uint64_t> sizes) {
  while (sizes.size() > 1 && sizes.back() == 1) sizes.pop_back();
  return sizes.empty()       ? "?"
         : sizes.size() == 1 ? std::to_string(sizes[0])
                             : fmt::format("({})", fmt::join(sizes, ","));
}

/// "kernel step<<<8,128>>>".
std::string format_queue_command(const QueueCommand& command) {
  std::string operand = format_kernel_name(command.kernel);
  if (!command.grid.empty() || !command.block.empty())
    operand += fmt::format("<<<{},{}>>>", format_dimensions(command.grid), format_dimensions(command.block));
  const std::string name = !command.command.empty() ? std::string(command.command)
                           : operand.empty()        ? "a command"
                                                    : "kernel";
  return operand.empty() ? name : name + ' ' + operand;
}

/// "train.py:31"; empty if the file is unknown.
std::string format_file_and_line(std::string_view file, std::optional<int> line) {
  const std::string name(os::get_file_name(file));
  return line && !name.empty() ? fmt::format("{}:{}", name, *line) : name;
}

/// "step (train.py:31)", or the part that is known.
std::string format_call_site(const std::optional<SourceLocation>& site) {
  if (!site) return "";
  const std::string function = strip_function_parameters(site->function);
  const std::string position = format_file_and_line(site->file, site->line);
  return function.empty() || position.empty() ? function + position
                                              : fmt::format("{} ({})", function, position);
}

std::string format_awaited_event(const AwaitedEvent& event) {
  if (event.is_unset_user_event) {
    const SourceLocation site = event.creation_site.value_or(SourceLocation());
    const std::string origin = !site.file.empty()       ? "at " + format_file_and_line(site.file, site.line)
                               : !site.function.empty() ? "in " + strip_function_parameters(site.function)
                                                        : "";
    return "a user event that was never set" + (origin.empty() ? "" : " (created " + origin + ')');
  }
  if (event.queue_id && event.command_index)
    return fmt::format("command {} of queue {}", *event.command_index, *event.queue_id);
  if (event.queue_id) return fmt::format("queue {}", *event.queue_id);
  return event.value ? fmt::format("signal {:#x} (value {})", to_integer(event.handle), *event.value)
                     : fmt::format("event {:#x}", to_integer(event.handle));
}

/// "waits for command 2 of queue 1 and 1 other event". An unset user event takes precedence.
std::string describe_awaited_events(const std::vector<AwaitedEvent>& events) {
  if (events.empty()) return "waits for an event";
  const auto unset = std::ranges::find_if(events, &AwaitedEvent::is_unset_user_event);
  return "waits for " + format_awaited_event(unset != events.end() ? *unset : events.front()) +
         (events.size() > 1 ? " and " + format_count(events.size() - 1, "other event") : "");
}

/// "has run for 41 s (at most 12 ms when healthy)".
std::string describe_command_state(const GpuQueue& queue, CommandState state) {
  const bool is_from_memory = queue.source == QueueSource::memory;
  if (state == CommandState::unknown && is_from_memory) return "may still be running";
  // The memory of a queue does not show how long the command had run before the first read.
  const std::string duration = queue.duration ? fmt::format(" for {}{}", is_from_memory ? "at least " : "",
                                                            hangtrap::format_duration(*queue.duration))
                                              : "";
  const char* verb = state == CommandState::queued    ? "has not started"
                     : state == CommandState::unknown ? "has not completed"
                     : queue.duration                 ? "has run"
                                                      : "is running";
  return verb + duration +
         (queue.healthy_duration
              ? fmt::format(" (at most {} when healthy)", hangtrap::format_duration(*queue.healthy_duration))
              : "");
}

/// "3 warps at the barrier (halo.cu:11)".
std::string format_warp_group(const WarpGroup& warps) {
  std::string text = format_count(warps.count, "warp");
  const std::string position = format_file_and_line(warps.file, warps.line);
  if (warps.is_at_barrier) text += " at the barrier";
  if (!warps.function.empty() && (!warps.is_at_barrier || position.empty())) {
    text += " in " + format_kernel_name(warps.function);
    if (position.empty() && warps.offset) text += fmt::format("+{:#x}", to_integer(*warps.offset));
  }
  if (!position.empty()) text += " (" + position + ')';
  return warps.exception.empty() ? text : text + " with " + warps.exception;
}

/// Returns one line for each set of blocks. Faulting warps come first.
std::vector<std::string> format_warp_lines(std::vector<WarpGroup> groups, size_t max_group_count) {
  std::stable_partition(groups.begin(), groups.end(),
                        [](const WarpGroup& warps) { return !warps.exception.empty(); });
  std::vector<std::string> prefixes;
  std::vector<std::string> lines;
  for (const WarpGroup& warps : std::span(groups).first(std::min(groups.size(), max_group_count))) {
    const std::string prefix =
        warps.first_block.empty()
            ? ""
            : fmt::format(
                  "block ({}){}: ", fmt::join(warps.first_block, ","),
                  warps.block_count > 1 ? " and " + format_count(warps.block_count - 1, "other") : "");
    const auto index = static_cast<size_t>(std::ranges::find(prefixes, prefix) - prefixes.begin());
    if (index < lines.size()) {
      lines[index] += ", " + format_warp_group(warps);
    } else {
      prefixes.push_back(prefix);
      lines.push_back(prefix + format_warp_group(warps));
    }
  }
  if (groups.size() > max_group_count)
    lines.push_back("... and warps at " + format_count(groups.size() - max_group_count, "other location"));
  return lines;
}

/// "HSA queue 2 of process 41". A core shows no queue, only the kernels that were running.
std::string format_queue_name(const GpuQueue& queue) {
  const std::string name = queue.source == QueueSource::core ? "grid" : "queue";
  return fmt::format("{}{}{} {} of process {}", queue.api, queue.api.empty() ? "" : " ", name, queue.id,
                     queue.pid);
}

bool is_queue_in_summary(const Diagnosis& diagnosis) {
  return analysis::waits_for_stuck_queue(diagnosis) ||
         (!diagnosis.queues.empty() && analysis::find_faulting_warps(diagnosis.queues.front()) != nullptr);
}

void write_command_rows(TextWriter& writer, const GpuQueue& queue) {
  size_t index_width = 0;
  for (const QueueCommand& command : queue.commands)
    index_width = std::max(index_width, std::to_string(command.index).size());
  for (const QueueCommand& command : queue.commands) {
    std::string row = fmt::format("    {:>{}}  {:<9}  {}", command.index, index_width,
                                  get_enum_name(command.state), format_queue_command(command));
    if (const std::string site = format_call_site(command.launch_site); !site.empty())
      row += ", from " + site;
    if (command.state != CommandState::completed && !command.awaited_events.empty())
      row += ", " + describe_awaited_events(command.awaited_events);
    if (command.signal_value) row += fmt::format(", completion signal {}", *command.signal_value);
    writer.write_line(row, command.state == CommandState::completed ? Emphasis::dim : Emphasis::none);
  }
  const uint64_t listed_end = queue.commands.empty() ? UINT64_MAX : queue.commands.back().index + 1;
  if (queue.submitted > listed_end)
    writer.write_line(fmt::format("    ... and {} more", *queue.submitted - listed_end), Emphasis::dim);
}

}  // namespace

std::string format_queue_headline(const GpuQueue& queue) {
  const QueueCommand* oldest = analysis::find_oldest_incomplete_command(queue);
  QueueCommand command = oldest != nullptr ? *oldest : QueueCommand{.state = CommandState::running};
  if (command.command.empty()) command.command = queue.command;
  if (command.kernel.empty()) command.kernel = queue.kernel;
  const std::string subject = format_queue_command(command);
  const std::string device = queue.device ? fmt::format(" on GPU {}", *queue.device) : "";
  std::string site = format_call_site(command.launch_site);
  if (!site.empty()) site.insert(0, subject.starts_with("kernel") ? ", launched from " : ", submitted from ");

  std::string text;
  if (const WarpGroup* faulting = analysis::find_faulting_warps(queue)) {
    text = fmt::format("{} faulted{} with {}{}", subject, device, faulting->exception, site);
  } else if (!analysis::has_incomplete_commands(queue)) {
    text = "idle" + device;
  } else if (queue.is_advancing.value_or(false)) {
    text = fmt::format("advancing{}, now at {}{}", device, subject, site);
  } else if (command.state == CommandState::blocked || analysis::find_unset_user_event(queue) != nullptr) {
    text = fmt::format("{}{}{}{} {}", subject, device, site, site.empty() ? "" : ",",
                       describe_awaited_events(command.awaited_events));
  } else {
    text = fmt::format("{} {}{}{}", subject, describe_command_state(queue, command.state), device, site);
  }
  if (!queue.submitted) return text;
  const std::string submitted = format_count(*queue.submitted, "command");
  return queue.completed ? fmt::format("{}; {} of {} completed", text, *queue.completed, submitted)
                         : fmt::format("{}; {} submitted", text, submitted);
}

std::string prepend_queue_headline(const Diagnosis& diagnosis, const std::string& host_summary) {
  return is_queue_in_summary(diagnosis)
             ? format_queue_headline(diagnosis.queues.front()) + "; host: " + host_summary
             : host_summary;
}

std::vector<std::string> format_queue_details(const Diagnosis& diagnosis) {
  const std::vector<GpuQueue>& queues = diagnosis.queues;
  std::vector<std::string> lines;
  for (size_t index = 0; index < std::min(queues.size(), max_detailed_queue_count); ++index) {
    if (index != 0 || !is_queue_in_summary(diagnosis))
      lines.push_back(format_queue_name(queues[index]) + ": " + format_queue_headline(queues[index]));
    std::ranges::move(format_warp_lines(queues[index].warps, max_summary_warp_group_count),
                      std::back_inserter(lines));
  }
  if (queues.size() > max_detailed_queue_count)
    lines.push_back(fmt::format("... and {} with incomplete commands",
                                format_count(queues.size() - max_detailed_queue_count, "other queue")));
  return lines;
}

void write_queue_tables(TextWriter& writer, const std::vector<GpuQueue>& queues, size_t max_queue_count) {
  for (const GpuQueue& queue : std::span(queues).first(std::min(queues.size(), max_queue_count))) {
    // The headline of a grid already has all that a core shows of its command.
    if (queue.commands.empty() || queue.source == QueueSource::core) continue;
    writer.start_paragraph();
    writer.write_line("Commands in " + format_queue_name(queue), Emphasis::bold);
    write_command_rows(writer, queue);
  }
}

void write_queues(TextWriter& writer, const std::vector<GpuQueue>& queues) {
  for (const GpuQueue& queue : queues) {
    writer.start_paragraph();
    writer.write_line(format_queue_name(queue) + ": " + format_queue_headline(queue), Emphasis::bold);
    for (const std::string& line : format_warp_lines(queue.warps, SIZE_MAX)) writer.write_line("  " + line);
    write_command_rows(writer, queue);
  }
}

}  // namespace hangtrap::reports
