#include "analysis/diagnosis/thread_history.hpp"

#include <map>

#include "analysis/python_paths.hpp"
#include "analysis/regex.hpp"
#include "evidence/gpu_apis.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

constexpr std::string_view startup_functions[] = {"_start", "__libc_start_main", "__libc_start_call_main",
                                                  "start_thread"};

/// Whether `file` is a header of the system, a compiler or an installed library.
bool is_installed_header(std::string_view file) {
  static const Regex header(R"(^/usr/(local/)?include/|/include/(c\+\+|CL|sycl|hip|boost|pybind11)/|)"
                            R"(/(cuda|rocm)[^/]*/(.+/)?include/|-packages/.+/include/|/lib/(gcc|clang)/)");
  return !file.empty() && header.is_found_in(file);
}

/// Whether `frame` is library code that was compiled into another module.
bool is_embedded_library_code(const Frame& frame) {
  const std::string_view name =
      std::string_view(frame.function).substr(0, frame.function.find_first_of("(<"));
  const std::string_view unqualified = name.substr(name.rfind(' ') + 1);
  return unqualified.starts_with("std::") || name.starts_with("std::") ||
         unqualified.starts_with("__gnu_cxx::") || name.starts_with("__gthread") ||
         std::ranges::count(startup_functions, name) != 0 || is_installed_header(frame.file);
}

bool is_in_python_package(const Frame& frame) {
  return is_python_package_path(frame.file);
}

bool is_in_python_library(const Frame& frame) {
  return is_python_standard_library_path(frame.file);
}

/// Returns true if `frame` belongs to a GPU runtime that is linked statically into the program.
bool is_static_gpu_runtime(const Frame& frame) {
  static const Regex function("^" + join_api_patterns(&GpuApiDescriptor::static_function_pattern));
  return frame.file.empty() && function.is_found_in(frame.function);
}

CodeLayer classify_program_frame(const Frame& frame) {
  if (frame.origin == FrameOrigin::python)
    return is_in_python_library(frame) ? CodeLayer::system : CodeLayer::program;
  const bool is_wild_jump = !frame.module && frame.pc < Address{4096};
  return is_embedded_library_code(frame) || is_wild_jump ? CodeLayer::system
         : is_static_gpu_runtime(frame)                  ? CodeLayer::gpu
                                                         : CodeLayer::program;
}

/// A worker that Python has forked still has its parent's frames below its own.
void mark_inherited_frames(Stack& stack) {
  auto stack_frame = std::ranges::find_if(stack, [](const ClassifiedFrame& classified) {
    return classified.frame->function == "_bootstrap" &&
           classified.frame->file.ends_with("multiprocessing/process.py");
  });
  for (; stack_frame != stack.end(); ++stack_frame) stack_frame->layer = CodeLayer::system;
}

bool is_polling_sleep(const Snapshot& snapshot, const Process& process) {
  return process.name == "sleep" && snapshot.no_progress_duration && process.age &&
         *process.age < *snapshot.no_progress_duration / 4;
}

bool is_confined_to_module(const Stack& stack, const Regex& module) {
  return std::ranges::all_of(stack, [&](const ClassifiedFrame& stack_frame) {
    return stack_frame.layer == CodeLayer::system ||
           module.is_found_in(os::get_file_name(stack_frame.module));
  });
}

bool has_entry_in_module(const Stack& stack, const Regex& module) {
  const auto entry = std::find_if(stack.rbegin(), stack.rend(), [](const ClassifiedFrame& stack_frame) {
    return stack_frame.layer != CodeLayer::system;
  });
  return entry != stack.rend() && module.is_found_in(os::get_file_name(entry->module));
}

class FrameClassifier {
 public:
  explicit FrameClassifier(const Rules& rules) : rules_(rules) {}

  Stack classify_frames(const Process& process) {
    Stack classified;
    for (const Frame& frame : process.frames) {
      const std::string_view module = process.get_module_path(frame);
      const auto [entry, is_new] = layers_.try_emplace(module);
      if (is_new) entry->second = rules_.get_module_layer(module);
      classified.push_back(
          {&frame, module,
           entry->second == CodeLayer::program ? classify_program_frame(frame) : entry->second});
    }
    return classified;
  }

 private:
  const Rules& rules_;
  std::map<std::string_view, CodeLayer> layers_;
};

}  // namespace

bool ClassifiedFrame::is_in_same_function(const ClassifiedFrame& other) const {
  return module == other.module && frame->function_offset == other.frame->function_offset &&
         frame->function == other.frame->function;
}

Stack classify_frames(const Process& process, const Rules& rules) {
  return FrameClassifier(rules).classify_frames(process);
}

Stack::const_iterator find_innermost_program_frame(const Stack& stack) {
  return std::ranges::find(stack, CodeLayer::program, &ClassifiedFrame::layer);
}

Stack::const_iterator find_innermost_script_frame(const Stack& stack) {
  return std::ranges::find_if(stack, [](const ClassifiedFrame& stack_frame) {
    return stack_frame.layer == CodeLayer::program && stack_frame.frame->origin == FrameOrigin::python &&
           !is_in_python_package(*stack_frame.frame);
  });
}

Stack ThreadHistory::get_stable_stack() const {
  const auto is_same_function = [](const ClassifiedFrame& first, const ClassifiedFrame& other) {
    return first.is_in_same_function(other);
  };
  auto end = get_stack().rend();
  for (const ThreadSample& thread_sample : samples) {
    // A truncated stack has no information about the outer frames.
    if (thread_sample.stack.empty() || get_stack().empty() ||
        !is_same_function(thread_sample.stack.back(), get_stack().back()))
      continue;
    end = std::mismatch(get_stack().rbegin(), end, thread_sample.stack.rbegin(), thread_sample.stack.rend(),
                        is_same_function)
              .first;
  }
  // A running thread's Python frames are read later than its native ones, so their position among those can
  // vary.
  const auto script = find_innermost_script_frame(get_stack());
  const auto is_in_same_script_function = [&](const ThreadSample& thread_sample) {
    const auto other = find_innermost_script_frame(thread_sample.stack);
    return other != thread_sample.stack.end() && other->is_in_same_function(*script);
  };
  if (script < end.base() && std::ranges::all_of(samples, is_in_same_script_function))
    return {script, get_stack().end()};
  return {end.base(), get_stack().end()};
}

bool ThreadHistory::matches(const ThreadMatch& match) const {
  const auto on_stack = [&](const Regex& pattern, auto get_text) {
    return !pattern || std::ranges::any_of(get_stack(), [&](const ClassifiedFrame& stack_frame) {
      return pattern.is_found_in(get_text(stack_frame));
    });
  };
  const auto has_variable = [&](const Variable& variable) {
    return match.variable.is_found_in(variable.name + '=' + variable.value);
  };
  return (!match.module_only || is_confined_to_module(get_stack(), match.module)) &&
         (!match.entry_module || has_entry_in_module(get_stack(), match.entry_module)) &&
         (!match.variable || std::ranges::any_of(get_process().environment, has_variable)) &&
         (!match.library_only ||
          (!get_stack().empty() && find_innermost_program_frame(get_stack()) == get_stack().end())) &&
         match.process.is_found_in(get_process().name) && match.thread.is_found_in(get_thread().name) &&
         (!match.call || (get_thread().call && match.call.is_found_in(format_call(*get_thread().call)))) &&
         on_stack(match.module,
                  [](const ClassifiedFrame& stack_frame) { return os::get_file_name(stack_frame.module); }) &&
         on_stack(match.function, [](const ClassifiedFrame& stack_frame) {
           return std::string_view(stack_frame.frame->function);
         });
}

std::vector<ThreadHistory> build_thread_histories(const Snapshot& snapshot, const Rules& rules) {
  std::vector<const Sample*> samples;
  for (const Sample& sample : snapshot.samples) samples.push_back(&sample);
  for (const Sample& sample : snapshot.running_thread_samples) samples.push_back(&sample);
  std::stable_sort(samples.begin() + 1, samples.end(),
                   [](auto* first, auto* other) { return first->time_offset < other->time_offset; });

  FrameClassifier classifier(rules);
  std::vector<ThreadHistory> histories;
  std::map<pid_t, size_t> index_by_tid;
  for (const Sample* sample : samples) {
    for (const Process& process : sample->processes) {
      const Stack frames = classifier.classify_frames(process);
      for (const Thread& thread : process.threads) {
        if (thread.state == "Z" || thread.state == "X") continue;
        if (sample == samples.front()) {
          index_by_tid[thread.tid] = histories.size();
          histories.push_back({.is_transient = true});
        }
        const auto entry = index_by_tid.find(thread.tid);
        if (entry == index_by_tid.end()) continue;
        ThreadHistory& history = histories[entry->second];
        Stack& stack =
            history.samples.emplace_back(ThreadSample{&process, &thread, sample->time_offset}).stack;
        for (const uint32_t index : thread.stack) stack.push_back(frames[index]);
        mark_inherited_frames(stack);
        if (sample == &snapshot.samples.back()) history.is_transient = is_polling_sleep(snapshot, process);
      }
    }
  }
  for (const ThreadHistory& history : histories) {
    const auto parent = index_by_tid.find(history.get_process().parent);
    if (history.is_transient && history.is_main() && parent != index_by_tid.end())
      histories[parent->second].has_transient_child = true;
  }
  return histories;
}

}  // namespace hangtrap::analysis
