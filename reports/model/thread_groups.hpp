#pragma once

#include <functional>
#include <map>
#include <span>

#include "evidence/snapshot.hpp"

// Ordering, grouping, recursion folding and titles of stacks, shared by all output formats.
namespace hangtrap::reports {

enum class ThreadSelection {
  all,
  /// Threads that are idle by design are collapsed to one line per role.
  collapse_idle,
  /// Only the root-cause threads of the diagnosis.
  root_cause,
};

enum class FrameSelection {
  /// Omits the Python interpreter's own C frames, except the innermost few.
  fold_interpreter,
  all,
};

/// Threads with the same stack and state.
using ThreadGroup = std::vector<const Thread*>;

/// Groups the selected threads by process. With a diagnosis, the most relevant threads come first.
std::vector<std::pair<const Process*, std::vector<ThreadGroup>>> group_threads(
    const Snapshot& snapshot, ThreadSelection thread_selection);

/// Calls `on_frame` with each selected depth in `stack`, and only for the first repetition of a recursion.
/// Calls `on_omission` with each line that describes omitted frames.
void for_each_folded_frame(const Process& process, std::span<const uint32_t> stack,
                           FrameSelection frame_selection, const std::function<void(size_t depth)>& on_frame,
                           const std::function<void(const std::string&)>& on_omission);

std::map<pid_t, std::string> get_idle_thread_roles(const Snapshot& snapshot);

std::string format_title(const Process& process);
std::string format_title(const ThreadGroup& group);
std::string format_thread_state(const Thread& thread);
/// Abbreviates a long name by eliding the contents of its brackets:
/// "std::thread::_State_impl<...>::_M_run()".
std::string abbreviate_function_name(const Frame& frame);
/// These return " at a.cpp:3" and " [inlined]" respectively; either can be empty.
std::string format_source_location(const Frame& frame);
const char* get_frame_annotation(const Frame& frame);

}  // namespace hangtrap::reports
