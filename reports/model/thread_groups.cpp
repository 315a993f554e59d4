#include "reports/model/thread_groups.hpp"

#include <fmt/format.h>

#include <boost/algorithm/string/erase.hpp>
#include <set>
#include <unordered_map>

#include "os/text_fields.hpp"
#include "reports/text/finding_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_recursion_cycle_length = 32;
constexpr size_t min_folded_repetition_count = 5;
constexpr size_t max_thread_name_count = 4;
constexpr size_t max_inner_interpreter_frame_count = 3;

struct RecursionCycle {
  size_t length = 1;
  size_t repetition_count = 1;
};

RecursionCycle find_leading_recursion(std::span<const uint32_t> frames) {
  for (size_t length = 1;
       length <= std::min(max_recursion_cycle_length, frames.size() / min_folded_repetition_count);
       ++length) {
    const auto end = std::ranges::mismatch(frames.subspan(length), frames).in1;
    const size_t repetition_count = static_cast<size_t>(end - frames.begin()) / length;
    if (repetition_count >= min_folded_repetition_count) return {length, repetition_count};
  }
  return {};
}

/// Matches python3.12 and libpython3.12.so. A program that links the interpreter statically does not match,
/// so its own frames are kept.
bool is_interpreter_frame(const Process& process, const Frame& frame) {
  std::string_view name = os::get_file_name(process.get_module_path(frame));
  if (name.starts_with("lib")) name.remove_prefix(3);
  return name == "python" || name.starts_with("python3");
}

std::vector<size_t> select_frame_depths(const Process& process, std::span<const uint32_t> stack,
                                        FrameSelection frame_selection) {
  const auto is_python_frame = [&](uint32_t index) {
    return process.frames[index].origin == FrameOrigin::python;
  };
  const bool should_fold =
      frame_selection == FrameSelection::fold_interpreter && std::ranges::any_of(stack, is_python_frame);
  // The innermost ones show where the thread blocks or has crashed.
  size_t remaining_interpreter_frame_count = max_inner_interpreter_frame_count;
  std::vector<size_t> depths;
  for (size_t depth = 0; depth < stack.size(); ++depth) {
    if (is_python_frame(stack[depth])) remaining_interpreter_frame_count = 0;
    if (should_fold && is_interpreter_frame(process, process.frames[stack[depth]])) {
      if (remaining_interpreter_frame_count == 0) continue;
      --remaining_interpreter_frame_count;
    }
    depths.push_back(depth);
  }
  return depths;
}

const char* get_wait_object_noun(WaitKind kind) {
  switch (kind) {
    case WaitKind::mutex:
      return "a mutex";
    case WaitKind::rwlock:
      return "a read-write lock";
    case WaitKind::semaphore:
      return "a semaphore";
    case WaitKind::condition:
      return "a condition variable";
    case WaitKind::once:
      return "a one-time initialization";
    case WaitKind::openmp_lock:
      return "an OpenMP lock";
    case WaitKind::barrier:
      return "a barrier";
    case WaitKind::python_lock:
      return "a Lock";
    case WaitKind::python_rlock:
      return "an RLock";
    case WaitKind::future:
      return "a future";
    case WaitKind::queue:
      return "a queue";
    case WaitKind::event:
      return "an event";
    default:
      return "a synchronization object";
  }
}

std::string format_lock_wait(const LockWait& lock) {
  if (lock.kind == WaitKind::join) return fmt::format("joining thread {}", lock.owner);
  // The holder changes while the threads are read, and its own title shows it.
  if (lock.kind == WaitKind::gil) return "for the GIL";
  return fmt::format("for {}{}", get_wait_object_noun(lock.kind),
                     lock.owner != 0 ? fmt::format(" of thread {}", lock.owner) : "");
}

/// Maps each selected thread to its index in the display order.
using ThreadSortIndices = std::unordered_map<const Thread*, size_t>;

ThreadSortIndices compute_thread_order(const Snapshot& snapshot, ThreadSelection thread_selection) {
  std::unordered_map<pid_t, const Thread*> by_id;
  for (const Process& process : snapshot.get_processes()) {
    for (const Thread& thread : process.threads) {
      if (snapshot.diagnosis && snapshot.is_on_first_node(process)) by_id[thread.tid] = &thread;
    }
  }
  ThreadSortIndices sort_indices;
  const auto add = [&](pid_t tid) { sort_indices.try_emplace(by_id[tid], sort_indices.size()); };
  static const Diagnosis empty_diagnosis;
  const Diagnosis& diagnosis = snapshot.diagnosis ? *snapshot.diagnosis : empty_diagnosis;
  for (const ThreadLocation& root_cause_thread : diagnosis.root_cause_threads) add(root_cause_thread.tid);
  if (thread_selection == ThreadSelection::root_cause) return sort_indices;
  std::ranges::for_each(diagnosis.threads, add);
  for (const Process& process : snapshot.get_processes()) {
    for (const Thread& thread : process.threads) sort_indices.try_emplace(&thread, sort_indices.size());
  }
  for (const IdleThreads& idle : diagnosis.idle_threads) {
    for (const pid_t tid : idle.threads) {
      if (thread_selection == ThreadSelection::collapse_idle &&
          sort_indices[by_id[tid]] >= diagnosis.root_cause_threads.size())
        sort_indices.erase(by_id[tid]);
    }
  }
  return sort_indices;
}

std::vector<ThreadGroup> group_process_threads(const Process& process,
                                               const ThreadSortIndices& sort_indices) {
  std::vector<std::pair<size_t, const Thread*>> selected_threads;
  for (const Thread& thread : process.threads) {
    if (const auto sort_index = sort_indices.find(&thread); sort_index != sort_indices.end())
      selected_threads.emplace_back(sort_index->second, &thread);
  }
  std::ranges::sort(selected_threads);
  std::vector<ThreadGroup> groups;
  std::map<std::tuple<const std::vector<uint32_t>&, const std::vector<SystemText>&, std::string>, size_t>
      group_indices;
  for (const auto& [sort_index, thread] : selected_threads) {
    const auto [entry, is_new] = group_indices.try_emplace(
        {thread->stack, thread->kernel_frames, format_thread_state(*thread)}, groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(thread);
  }
  return groups;
}

}  // namespace

std::vector<std::pair<const Process*, std::vector<ThreadGroup>>> group_threads(
    const Snapshot& snapshot, ThreadSelection thread_selection) {
  const ThreadSortIndices sort_indices = compute_thread_order(snapshot, thread_selection);
  std::vector<std::pair<const Process*, std::vector<ThreadGroup>>> ordered;
  for (const Process& process : snapshot.get_processes()) {
    if (auto groups = group_process_threads(process, sort_indices); !groups.empty())
      ordered.emplace_back(&process, std::move(groups));
  }
  std::ranges::sort(ordered, {}, [&](const auto& entry) { return sort_indices.at(entry.second[0][0]); });
  return ordered;
}

void for_each_folded_frame(const Process& process, std::span<const uint32_t> stack,
                           FrameSelection frame_selection, const std::function<void(size_t depth)>& on_frame,
                           const std::function<void(const std::string&)>& on_omission) {
  const std::vector<size_t> depths = select_frame_depths(process, stack, frame_selection);
  std::vector<uint32_t> frames(depths.size());
  std::ranges::transform(depths, frames.begin(), [&](size_t depth) { return stack[depth]; });
  for (size_t start = 0; start < frames.size();) {
    const RecursionCycle cycle = find_leading_recursion(std::span(frames).subspan(start));
    for (size_t index = start; index < start + cycle.length; ++index) on_frame(depths[index]);
    if (cycle.repetition_count > 1)
      on_omission(fmt::format("... recursion: the {} above, {} more times",
                              format_count(cycle.length, "frame"), cycle.repetition_count - 1));
    start += cycle.length * cycle.repetition_count;
  }
  if (depths.size() < stack.size())
    on_omission(fmt::format("({} of the Python interpreter omitted)",
                            format_count(stack.size() - depths.size(), "C frame")));
}

std::map<pid_t, std::string> get_idle_thread_roles(const Snapshot& snapshot) {
  std::map<pid_t, std::string> roles;
  for (const IdleThreads& idle : snapshot.diagnosis->idle_threads) {
    for (const pid_t tid : idle.threads) roles[tid] = idle.role;
  }
  return roles;
}

std::string format_title(const Process& process) {
  return fmt::format(R"(Process {} "{}"{}{}, {})", process.pid, process.name,
                     process.rank ? fmt::format(", rank {}", *process.rank) : "",
                     process.node.empty() ? "" : ", on node " + process.node,
                     format_count(process.threads.size(), "thread"));
}

std::string format_title(const ThreadGroup& group) {
  std::vector<pid_t> ids;
  std::set<std::string_view> distinct;
  std::vector<std::string> names;
  for (const Thread* thread : group) {
    ids.push_back(thread->tid);
    const LabelText& name = thread->python_name.empty() ? thread->name : thread->python_name;
    if (!name.empty() && distinct.insert(name).second && names.size() < max_thread_name_count)
      names.push_back('"' + name + '"');
  }
  return fmt::format("{} {}{}{}{}: {}",
                     group.size() == 1 ? "Thread" : fmt::format("{} threads", group.size()),
                     group.size() == 1 ? format_id_ranges(ids) : '(' + format_id_ranges(ids) + ')',
                     names.empty() ? "" : " ", fmt::join(names, ", "),
                     distinct.size() > names.size() ? ", ..." : "", format_thread_state(*group.front()));
}

std::string format_thread_state(const Thread& thread) {
  std::string text = "state " + thread.state;
  if (thread.call) text += ", in " + hangtrap::format_call(*thread.call);
  if (!thread.wchan.empty()) text += fmt::format(" (wchan {})", thread.wchan);
  if (thread.lock) text += ", " + format_lock_wait(*thread.lock);
  if (thread.holds_gil) text += ", holds the GIL";
  if (thread.is_daemon.value_or(false)) text += ", daemon";
  return text;
}

std::string abbreviate_function_name(const Frame& frame) {
  constexpr size_t max_full_name_length = 70;
  if (frame.origin == FrameOrigin::signal) return "<signal handler called>";
  if (frame.function.empty()) return "??";
  std::string name = boost::erase_all_copy(std::string(frame.function), "(anonymous namespace)::");
  if (name.size() <= max_full_name_length) return name;
  std::string abbreviated_name;
  int depth = 0;
  for (const char character : name) {
    const bool is_closing_bracket = character == '>' || character == ')';
    if (is_closing_bracket && --depth < 0) return name;
    if (depth == 0) abbreviated_name += character;
    if (depth == 1 && !is_closing_bracket && !abbreviated_name.ends_with('.')) abbreviated_name += "...";
    if (character == '<' || character == '(') ++depth;
  }
  // The brackets in an operator's name are unbalanced.
  return depth == 0 ? abbreviated_name : name;
}

std::string format_source_location(const Frame& frame) {
  return frame.file.empty() ? ""
         : frame.line       ? fmt::format(" at {}:{}", frame.file, *frame.line)
                            : " at " + frame.file;
}

const char* get_frame_annotation(const Frame& frame) {
  switch (frame.origin) {
    case FrameOrigin::searched:
      return " [found by stack scanning]";
    case FrameOrigin::inferred:
      return " [inferred from the call below]";
    default:
      return frame.inlined ? " [inlined]" : "";
  }
}

}  // namespace hangtrap::reports
