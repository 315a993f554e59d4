#include "reports/text/wait_text.hpp"

#include <fmt/format.h>

#include "os/text_fields.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_sentence_step_count = 8;

const char* get_wait_noun(WaitKind kind) {
  switch (kind) {
    case WaitKind::mutex:
      return "mutex";
    case WaitKind::rwlock:
      return "rwlock";
    case WaitKind::semaphore:
      return "semaphore";
    case WaitKind::condition:
      return "condition variable";
    case WaitKind::once:
      return "one-time initialization";
    case WaitKind::openmp_lock:
      return "OpenMP lock";
    case WaitKind::barrier:
      return "barrier";
    case WaitKind::python_lock:
      return "Lock";
    case WaitKind::python_rlock:
      return "RLock";
    case WaitKind::future:
      return "future";
    case WaitKind::queue:
      return "queue";
    case WaitKind::event:
      return "event";
    case WaitKind::pipe:
      return "pipe";
    case WaitKind::socket:
      return "socket";
    case WaitKind::file_lock:
      return "file lock";
    default:
      return "unknown event";
  }
}

/// The words between a node and the next one.
std::string format_edge(const WaitEdge& edge) {
  const std::string object = format_wait_object(edge.on, edge.name);
  if (!edge.to) return "waits for " + object;
  switch (edge.on) {
    case WaitKind::join:
    case WaitKind::child:
      return "waits for the exit of";
    case WaitKind::task:
      return "awaits";
    case WaitKind::collective:
    case WaitKind::message:
      return fmt::format("waits in {}, {}for", edge.name, edge.is_inferred ? "probably " : "");
    case WaitKind::barrier:
      return "waits at a barrier for";
    case WaitKind::gpu:
      return edge.to->queue ? "waits for" : "waits for a device command that runs on";
    case WaitKind::unknown:
      return edge.is_inferred ? "probably waits for" : "waits for";
    case WaitKind::mutex:
    case WaitKind::rwlock:
    case WaitKind::openmp_lock:
    case WaitKind::gil:
    case WaitKind::python_lock:
    case WaitKind::python_rlock:
    case WaitKind::file_lock:
      return fmt::format("waits for {}, {}held by", object, edge.is_inferred ? "probably " : "");
    default:
      return fmt::format("waits on {}{} for", object, edge.is_inferred ? ", probably" : "");
  }
}

std::string format_wait_node(const Snapshot& snapshot, const WaitNode& node) {
  const Diagnosis& diagnosis = *snapshot.diagnosis;
  if (node.rank) return fmt::format("rank {}", *node.rank);
  if (!node.task.empty()) return "task " + node.task;
  if (node.queue)
    return *node.queue < diagnosis.queues.size()
               ? fmt::format("{} queue {}", diagnosis.queues[*node.queue].api,
                             diagnosis.queues[*node.queue].id)
               : "a GPU queue";
  if (!node.thread)
    return fmt::format(
        "process {}{}", node.process.value_or(0),
        diagnosis.dead_child ? ", which " + diagnosis.dead_child->signal + " has terminated" : "");
  for (const Process& process : snapshot.get_processes()) {
    const auto thread = std::ranges::find(process.threads, *node.thread, &Thread::tid);
    if (thread == process.threads.end() || thread->state == "Z" || !snapshot.is_on_first_node(process))
      continue;
    if (thread->tid == process.pid)
      return snapshot.get_processes().size() > 1 ? fmt::format("process {} \"{}\"", process.pid, process.name)
                                                 : "the main thread";
    const LabelText& name = thread->python_name.empty() ? thread->name : thread->python_name;
    return fmt::format("thread {}{}", thread->tid,
                       name.empty() || name == process.name ? "" : " \"" + name + '"');
  }
  return fmt::format("thread {}, which has exited", *node.thread);
}

SourceLocation get_caller_location(const ThreadLocation& location) {
  return {location.caller.empty() ? location.function : location.caller, location.file, location.line};
}

std::string format_step_node(const WaitStep& step) {
  return step.location.empty() ? step.node : step.node + " in " + step.location;
}

}  // namespace

std::string format_wait_object(WaitKind kind, const std::string& name) {
  if (kind == WaitKind::gil) return "the GIL";
  if (kind == WaitKind::gpu) return "the GPU";
  if (kind == WaitKind::child) return "a child";
  if (kind == WaitKind::join) return "a thread to exit";
  const std::string noun = get_wait_noun(kind);
  if (!name.empty() && name != noun && kind != WaitKind::unknown) return noun + ' ' + name;
  const bool starts_with_vowel = kind == WaitKind::rwlock || kind == WaitKind::python_rlock ||
                                 kind == WaitKind::openmp_lock || kind == WaitKind::event ||
                                 noun.starts_with('u');
  return (starts_with_vowel ? "an " : "a ") + noun;
}

std::string format_source_location(const SourceLocation& location) {
  std::string text = strip_function_parameters(location.function);
  if (!location.file.empty() && location.line)
    text += fmt::format(" ({}:{})", os::get_file_name(location.file), *location.line);
  return text;
}

std::vector<WaitStep> list_wait_steps(const Snapshot& snapshot) {
  const Diagnosis& diagnosis = snapshot.diagnosis.value();
  const auto find_root_cause = [&](const WaitNode& node) {
    return std::ranges::find_if(diagnosis.root_cause_threads, [&](const ThreadLocation& location) {
      return location.tid == node.thread && location.task == node.task;
    });
  };
  std::vector<WaitStep> steps;
  std::optional<uint32_t> awaited_rank;
  const auto format_waiter = [&](const WaitEdge& edge) {
    const auto rank = std::exchange(awaited_rank, edge.to ? edge.to->rank : std::nullopt);
    return format_wait_node(snapshot, edge.from) +
           (rank && !edge.from.rank ? fmt::format(" of rank {}", *rank) : "");
  };
  for (const WaitEdge& edge : diagnosis.wait_for)
    steps.push_back(
        {format_waiter(edge), format_source_location(edge.location), format_edge(edge), edge.is_inferred,
         !diagnosis.dead_child && find_root_cause(edge.from) != diagnosis.root_cause_threads.end()});
  if (steps.empty() || !diagnosis.wait_for.back().to) return steps;

  const WaitNode& last = *diagnosis.wait_for.back().to;
  const auto root_cause = last.rank ? diagnosis.root_cause_threads.begin() : find_root_cause(last);
  const bool closes_cycle = std::ranges::any_of(diagnosis.wait_for, [&](const WaitEdge& edge) {
    return edge.from.thread == last.thread && edge.from.task == last.task && edge.from.rank == last.rank;
  });
  const bool is_root_cause = root_cause != diagnosis.root_cause_threads.end() && !closes_cycle;
  steps.push_back({.node = format_wait_node(snapshot, last),
                   .location = is_root_cause ? format_source_location(get_caller_location(*root_cause)) : "",
                   .is_root_cause = is_root_cause || !last.thread});
  return steps;
}

std::vector<std::string> describe_wait_path(const Snapshot& snapshot) {
  const Diagnosis& diagnosis = snapshot.diagnosis.value();
  const std::vector<WaitStep> steps = list_wait_steps(snapshot);
  std::vector<std::string> lines;
  std::string sentence;
  for (size_t index = 0; index < steps.size(); ++index) {
    if (index == max_sentence_step_count && index + 1 < steps.size()) {
      sentence +=
          fmt::format(" a chain of {} that leads to", format_count(steps.size() - 1 - index, "thread"));
      index = steps.size() - 1;
    }
    sentence += (index == 0 ? "" : " ") + format_step_node(steps[index]);
    if (!steps[index].wait.empty()) sentence += (index == 0 ? " " : ", which ") + steps[index].wait;
  }
  const bool is_informative =
      steps.size() > 1 || (steps.size() == 1 && diagnosis.wait_for[0].on != WaitKind::unknown &&
                           diagnosis.wait_for[0].on != WaitKind::gpu);
  if (is_informative) lines.push_back("Wait-for path: " + sentence);
  if (diagnosis.is_proven && diagnosis.root_cause_threads.size() == 1 && !diagnosis.wait_for.empty() &&
      !diagnosis.wait_for.back().to)
    lines.emplace_back(
        "Nothing can end this wait: every thread waits without a timeout for another thread of the run");
  std::vector<std::string> candidates;
  for (const ThreadLocation& candidate : diagnosis.candidates)
    candidates.push_back(format_step_node({format_wait_node(snapshot, {candidate.tid}),
                                           format_source_location(get_caller_location(candidate))}));
  if (!candidates.empty())
    lines.push_back(
        fmt::format("Which thread it waits for is unknown. Candidates: {}", fmt::join(candidates, "; ")));
  return lines;
}

}  // namespace hangtrap::reports
