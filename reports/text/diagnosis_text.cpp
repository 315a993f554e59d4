#include <fmt/format.h>

#include "analysis/regex.hpp"
#include "os/text_fields.hpp"
#include "reports/text/child_command_text.hpp"
#include "reports/text/collective_text.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/kernel_log_text.hpp"
#include "reports/text/queue_text.hpp"
#include "reports/text/rank_text.hpp"
#include "reports/text/wait_text.hpp"

namespace hangtrap::reports {
namespace {

std::string get_short_module_name(std::string_view path) {
  const std::string_view name = os::get_file_name(path);
  return std::string(name.substr(0, name.find(".so")));
}

/// " in ExecutePM4 (libhsa-runtime64) below clBuildProgram, called from build (app.cpp:12)".
std::string format_thread_location(const ThreadLocation& location) {
  const std::string caller =
      format_source_location(SourceLocation{location.caller, location.file, location.line});
  if (location.module.empty()) return location.caller.empty() ? "" : " in " + caller;
  std::string location_text = location.function.empty()
                                  ? " in " + get_short_module_name(location.module)
                                  : fmt::format(" in {} ({})", strip_function_parameters(location.function),
                                                get_short_module_name(location.module));
  if (!location.api.empty() && location.api != location.function)
    location_text += " below " + strip_function_parameters(location.api);
  return location.caller.empty() ? location_text : location_text + ", called from " + caller + ",";
}

std::string format_lock_name(const LockWait& lock) {
  return lock.name.empty() && lock.kind == WaitKind::mutex
             ? fmt::format("the mutex at {:#x}", to_integer(lock.address))
             : format_wait_object(lock.kind, lock.name);
}

std::string describe_thread_wait(const ThreadLocation& location, const Diagnosis& diagnosis) {
  if (!location.task.empty()) return " in task " + location.task + ',';
  if (location.lock && location.lock->kind != WaitKind::join &&
      (location.lock_owner_exited || location.lock->owner == location.tid)) {
    return fmt::format(" on {}, whose owner (thread {}) {},", format_lock_name(*location.lock),
                       location.lock->owner,
                       !location.lock_owner_exited              ? "is the waiting thread itself"
                       : diagnosis.has_tag(HangTag::after_fork) ? "is not in this process"
                                                                : "has exited");
  }
  if (location.lock && location.lock->kind == WaitKind::mutex && location.lock->owner != 0)
    return fmt::format(" on {}, which thread {} has not released,", format_lock_name(*location.lock),
                       location.lock->owner);
  const bool is_call_informative =
      location.call && (!location.call->target.empty() || format_thread_location(location).empty() ||
                        location.call->name == "ioctl");
  return is_call_informative ? " in " + hangtrap::format_call(*location.call) +
                                   (format_thread_location(location).empty() ? "" : ",")
                             : "";
}

const char* get_diagnosis_verb(const Diagnosis& diagnosis) {
  if (diagnosis.has_tag(HangTag::stopped)) return "stopped by a signal or a debugger";
  switch (diagnosis.kind) {
    case HangKind::spin:
      return diagnosis.has_tag(HangTag::computing) ? "running without progress" : "spinning";
    case HangKind::driver_wait:
      return "waiting for the driver";
    case HangKind::deadlock:
      return "deadlocked";
    case HangKind::uninterruptible:
      return "stuck in the kernel";
    case HangKind::blocked:
      if (!diagnosis.root_cause_threads[0].task.empty()) return "waiting";
      return diagnosis.has_tag(HangTag::polling) ? "polling"
             : diagnosis.root_cause_threads[0].call && diagnosis.root_cause_threads[0].call->has_timeout
                 ? "sleeping"
                 : "blocked";
    case HangKind::unknown:
      break;
  }
  return diagnosis.has_tag(HangTag::computing) ? "computing"
         : diagnosis.has_tag(HangTag::moving)  ? "active"
                                               : "stuck at an unknown location";
}

/// One sample cannot distinguish a spin from a computation.
bool is_running_in_core(const Snapshot& snapshot, const ThreadLocation& location) {
  if (snapshot.source_cores.empty() || snapshot.diagnosis->kind == HangKind::deadlock) return false;
  const auto process = std::ranges::find(snapshot.get_processes(), location.pid, &Process::pid);
  return process != snapshot.get_processes().end() &&
         std::ranges::any_of(process->threads, [&](const Thread& thread) {
           return thread.tid == location.tid && thread.state == "R";
         });
}

std::string strip_trailing_comma(std::string text) {
  if (text.ends_with(',')) text.pop_back();
  return text;
}

std::string describe_wait_cycle(const Diagnosis& diagnosis) {
  std::vector<std::string> location_texts;
  for (const ThreadLocation& location : diagnosis.root_cause_threads) {
    const std::string location_text = strip_trailing_comma(format_thread_location(location));
    if (!location_text.empty() && location_texts.size() < 3 &&
        std::ranges::count(location_texts, location_text) == 0)
      location_texts.push_back(location_text);
  }
  return fmt::format("{}: {} threads wait for each other{}",
                     diagnosis.kind == HangKind::deadlock ? "deadlock" : "probable deadlock",
                     diagnosis.root_cause_threads.size(), fmt::join(location_texts, " and"));
}

}  // namespace

std::string strip_function_parameters(const std::string& function) {
  static const analysis::Regex decoration_pattern(
      R"(\(anonymous namespace\)::| \[clone [^\]]*\]|\[abi:\w+\])");
  std::string name = decoration_pattern.replace_all(function, "");
  const size_t end = name.rfind(')');
  if (end == std::string::npos || name.find_first_of("}:>", end) != std::string::npos) return name;
  int depth = 0;
  for (size_t index = end + 1; index-- > 0;) {
    depth += name[index] == ')' ? 1 : name[index] == '(' ? -1 : 0;
    if (depth == 0) return name.substr(0, index);
  }
  return name;
}

std::string format_summary(const Snapshot& snapshot) {
  const Diagnosis& diagnosis = snapshot.diagnosis.value();
  if (diagnosis.root_cause_threads.empty() && !snapshot.source_cores.empty() && !diagnosis.queues.empty())
    return format_queue_headline(diagnosis.queues.front());
  if (diagnosis.root_cause_threads.empty())
    return prepend_queue_headline(
        diagnosis, snapshot.crash ? std::string(snapshot.crash->signal) : "no thread could be read");
  const ThreadLocation& location = diagnosis.root_cause_threads.front();
  std::string text;
  if (snapshot.crash) {
    text = snapshot.crash->signal;
    if (snapshot.crash->address)
      text += fmt::format(" at address {:#x}", to_integer(*snapshot.crash->address));
    text += format_thread_location(location);
  } else if (diagnosis.root_cause_threads.size() > 1) {
    text = describe_wait_cycle(diagnosis);
  } else {
    text = (is_running_in_core(snapshot, location) ? "running" : get_diagnosis_verb(diagnosis)) +
           (diagnosis.is_working() ? "" : describe_thread_wait(location, diagnosis)) +
           format_thread_location(location);
  }
  // A kernel or a library has no source line, so name the program's line that waits for it.
  const auto waiting_edge = std::find_if(diagnosis.wait_for.rbegin(), diagnosis.wait_for.rend(),
                                         [](const WaitEdge& edge) { return edge.location.line.has_value(); });
  if (!location.line && waiting_edge != diagnosis.wait_for.rend())
    text =
        strip_trailing_comma(text) + ", awaited in " + format_source_location(waiting_edge->location) + ',';
  if (diagnosis.dead_child)
    text = fmt::format("child process {} was terminated by {}, and its parent is {}",
                       diagnosis.dead_child->pid, diagnosis.dead_child->signal, text);
  const auto process = std::ranges::find(snapshot.get_processes(), location.pid, &Process::pid);
  const std::string ranks = describe_ranks(snapshot);
  if (!ranks.empty()) {
    text = ranks + ": " + text;
  } else if (process != snapshot.get_processes().end() && process->rank && process->rank_count > 1U) {
    text += fmt::format(" in rank {}", *process->rank);
  } else if (snapshot.get_processes().size() > 1 && !text.ends_with(" in " + location.process))
    text += fmt::format(" in process {}", location.process);
  if (diagnosis.has_tag(HangTag::at_exit)) text += " at exit";
  if (diagnosis.has_tag(HangTag::in_loader)) text += " during library loading or initialization";
  if (diagnosis.has_tag(HangTag::after_fork)) text += " after a fork";
  if (snapshot.no_progress_duration && diagnosis.kind != HangKind::deadlock) {
    text += fmt::format(" {}for {}", diagnosis.is_working() ? "but without progress " : "",
                        hangtrap::format_duration(*snapshot.no_progress_duration));
  }
  text = strip_trailing_comma(std::move(text));
  if (diagnosis.is_working() && !snapshot.no_progress_duration) text = "not hung, looks healthy: " + text;
  if (!snapshot.crash && is_running_in_core(snapshot, location))
    text += "; one sample cannot show whether it spins";
  text = prepend_queue_headline(diagnosis, text);
  if (!diagnosis.test.empty()) text = fmt::format("test {}: {}", diagnosis.test, text);
  text += format_kernel_events(diagnosis.kernel_events);
  if (diagnosis.has_tag(HangTag::unkillable)) text += "; SIGKILL does not terminate it";
  return diagnosis.has_tag(HangTag::drill) ? "drill, intentional hang: " + text : text;
}

std::optional<std::string> describe_attribution(Attribution attribution) {
  if (attribution == Attribution::unknown) return std::nullopt;
  return attribution == Attribution::application ? "Attribution: the application, not a GPU runtime or driver"
                                                 : "Attribution: the GPU runtime or driver";
}

std::optional<std::string> describe_attribution(const FindingDetails& finding) {
  return is_caused_by_unset_event(finding)
             ? "Attribution: the application, which waits for a user event that it never set"
             : describe_attribution(finding.attribution);
}

std::vector<std::string> format_details(const Snapshot& snapshot, bool includes_phase) {
  std::vector<std::string> lines = format_queue_details(snapshot.diagnosis.value());
  std::ranges::move(describe_child_commands(snapshot), std::back_inserter(lines));
  if (const auto& phase = snapshot.phase; phase && includes_phase) {
    lines.push_back(fmt::format("Last heartbeat: {}", to_string(*phase)));
  }
  if (snapshot.has_only_repeated_output)
    lines.emplace_back(
        "The program kept printing, but no line counted as progress; use --progress to select progress "
        "lines");
  const Diagnosis& diagnosis = snapshot.diagnosis.value();
  const auto& wait_cycle = diagnosis.root_cause_threads;
  std::ranges::move(format_collective_details(diagnosis), std::back_inserter(lines));
  std::ranges::move(describe_wait_path(snapshot), std::back_inserter(lines));
  // A diagnosis of format 1 can have a cycle of mutexes and joins, but no path.
  for (size_t index = 0;
       diagnosis.wait_for.empty() && diagnosis.kind == HangKind::deadlock && index < wait_cycle.size();
       ++index) {
    const auto& awaited_lock = wait_cycle[index].lock;
    const auto& held_lock = wait_cycle[(index + wait_cycle.size() - 1) % wait_cycle.size()].lock;
    if (!awaited_lock || !held_lock) continue;
    lines.push_back(strip_trailing_comma(fmt::format(
        "Thread {} {}waits {}{}", wait_cycle[index].tid,
        held_lock->kind == WaitKind::mutex ? "holds " + format_lock_name(*held_lock) + " and " : "",
        awaited_lock->kind == WaitKind::join
            ? fmt::format("for thread {} to exit", awaited_lock->owner)
            : fmt::format("for {}, held by thread {},", format_lock_name(*awaited_lock), awaited_lock->owner),
        format_thread_location(wait_cycle[index]))));
  }
  std::ranges::move(describe_unrecognized_gpu_errors(snapshot.kernel_log), std::back_inserter(lines));
  for (const NodeSummary& node : snapshot.nodes)
    std::ranges::move(describe_unrecognized_gpu_errors(node.kernel_log, node.name),
                      std::back_inserter(lines));
  if (const auto& cores = snapshot.saved_cores; !cores.empty())
    lines.push_back(fmt::format("Core file: {}{} in the output directory", cores.front(),
                                cores.size() > 1 ? fmt::format(" and {} more", cores.size() - 1) : ""));
  if (const auto line = describe_attribution(diagnosis.attribution)) lines.push_back(*line);
  for (const KnownHang& match : diagnosis.known_hangs) {
    lines.push_back(fmt::format("Known: {}. {}", match.name, match.description));
    if (!match.next_steps.empty()) lines.push_back("Next: " + match.next_steps);
  }
  return lines;
}

}  // namespace hangtrap::reports
