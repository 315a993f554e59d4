#include "analysis/diagnosis/thread_activity.hpp"

#include <set>

namespace hangtrap::analysis {
namespace {

constexpr size_t min_state_sample_count = 8;

bool is_in_syscall(const ThreadSample& sample, std::string_view call) {
  return sample.thread->call && sample.thread->call->name == call;
}

double get_cpu_utilization(const ThreadHistory& history) {
  const ThreadSample& last = history.samples.back();
  const std::chrono::duration<double> elapsed = last.time_offset - history.samples.front().time_offset;
  return elapsed > 0s ? estimate_cpu_demand(history.get_thread(), *last.thread) / elapsed : 0;
}

/// A computation changes its registers or locals continuously; a spin loop cycles through a few states.
bool has_repeating_state(const ThreadHistory& history) {
  std::set<uint64_t> distinct;
  size_t sample_count = 0;
  std::chrono::nanoseconds cpu_time_used{-1};
  for (const ThreadSample& sample : history.samples) {
    // On a loaded machine the thread may not have run since the previous sample.
    const bool has_run =
        std::exchange(cpu_time_used, sample.thread->cpu_time) + 100us < sample.thread->cpu_time;
    if (!has_run || !sample.thread->state_hash) continue;
    distinct.insert(*sample.thread->state_hash);
    ++sample_count;
  }
  // An interpreter keeps more of its state on the heap.
  const bool has_python_frame = std::ranges::any_of(
      history.get_stack(), [](auto& classified) { return classified.frame->origin == FrameOrigin::python; });
  return sample_count >= min_state_sample_count &&
         distinct.size() <= sample_count / (has_python_frame ? 4 : 2);
}

bool is_runtime_layer(std::optional<CodeLayer> layer) {
  return layer == CodeLayer::gpu || layer == CodeLayer::parallel;
}

std::optional<Address> get_code_location(const ClassifiedFrame& classified) {
  return classified.frame->origin == FrameOrigin::python ? Address(classified.frame->line.value_or(0))
                                                         : classified.frame->pc;
}

std::optional<Address> find_program_location(const Stack& stack) {
  const auto frame = find_innermost_program_frame(stack);
  return frame != stack.end() ? get_code_location(*frame) : std::nullopt;
}

/// A runtime can call a library that no rule matches, whose frames are then classified as the program layer.
bool is_at_location(const Stack& stack, std::optional<Address> location) {
  const auto calls_runtime_at_location = [&](const ClassifiedFrame& inner, const ClassifiedFrame& outer) {
    return is_runtime_layer(inner.layer) && outer.layer == CodeLayer::program &&
           get_code_location(outer) == location;
  };
  return find_program_location(stack) == location ||
         std::ranges::adjacent_find(stack, calls_runtime_at_location) != stack.end();
}

/// Returns the fraction of samples that show the thread at its most frequent code location in the program.
double get_modal_location_fraction(const ThreadHistory& history) {
  double max_fraction = 0;
  for (const ThreadSample& reference_sample : history.samples) {
    const auto location = find_program_location(reference_sample.stack);
    max_fraction = std::max(max_fraction, history.get_sample_fraction([&](const ThreadSample& sample) {
      return is_at_location(sample.stack, location);
    }));
    if (max_fraction == 1) break;
  }
  return max_fraction;
}

ThreadActivity classify_running_activity(const ThreadHistory& history) {
  const auto is_yielding = [](const ThreadSample& sample) {
    return is_in_syscall(sample, "sched_yield") ||
           (!sample.stack.empty() && sample.stack.front().frame->at_pause);
  };
  const auto is_in_runtime = [](const ThreadSample& sample) {
    return is_runtime_layer(find_called_layer(sample.stack));
  };
  const auto is_in_program_code = [&](const ThreadSample& sample) {
    return sample.thread->is_transferring || (!is_yielding(sample) && !is_in_runtime(sample));
  };
  if (has_repeating_state(history)) return ThreadActivity::spinning;
  if (history.get_sample_fraction(is_in_program_code) > 0.25) return ThreadActivity::computing;
  if (history.get_sample_fraction(is_in_runtime) < 0.5) return ThreadActivity::spinning;
  const bool has_program_location = find_program_location(history.get_stack()).has_value();
  const bool has_stable_location =
      get_modal_location_fraction(history) >=
      history.get_sample_fraction([](const ThreadSample& sample) { return !sample.stack.empty(); });
  return has_stable_location && (has_program_location || history.get_sample_fraction(is_yielding) >= 0.5)
             ? ThreadActivity::spinning
             : ThreadActivity::moving;
}

}  // namespace

std::chrono::nanoseconds estimate_cpu_demand(const Thread& earlier, const Thread& later) {
  // A polling thread also waits in the run queue, but its time slices are short.
  constexpr std::chrono::microseconds min_work_time_slice{400};
  constexpr int max_queued_time_ratio = 7;
  const std::chrono::nanoseconds cpu_time_used = later.cpu_time - earlier.cpu_time;
  const auto wakeup_count = static_cast<double>(later.wakeup_count - earlier.wakeup_count);
  if (cpu_time_used < min_work_time_slice * wakeup_count) return cpu_time_used;
  return cpu_time_used +
         std::min(later.run_queue_time - earlier.run_queue_time, max_queued_time_ratio * cpu_time_used);
}

std::optional<CodeLayer> find_called_layer(const Stack& stack) {
  const auto program = find_innermost_program_frame(stack);
  // A compiler calls back into the runtime, and is still compiling then.
  if (std::ranges::count(stack.begin(), program, CodeLayer::compiler, &ClassifiedFrame::layer) != 0)
    return CodeLayer::compiler;
  const auto called_frame = std::find_if(
      stack.begin(), program, [](auto& classified) { return classified.layer != CodeLayer::system; });
  return called_frame != program ? std::optional(called_frame->layer) : std::nullopt;
}

ThreadActivity classify_activity(const ThreadHistory& history) {
  const auto get_state_fraction = [&](std::string_view states) {
    return history.get_sample_fraction([&](const ThreadSample& sample) {
      return states.find(sample.thread->state) != std::string_view::npos;
    });
  };
  if (get_state_fraction("Tt") == 1) return ThreadActivity::stopped;
  if (history.get_sample_fraction([](const ThreadSample& sample) { return sample.thread->held_in_kernel; }) ==
      1) {
    return ThreadActivity::uninterruptible;
  }
  // The parent of a vfork is in state D until its child calls exec.
  const auto is_spawning = [](const ThreadSample& sample) {
    return is_in_syscall(sample, "vfork") || is_in_syscall(sample, "clone") ||
           is_in_syscall(sample, "clone3");
  };
  if (history.is_transient)
    return get_state_fraction("R") > 0.5 ? ThreadActivity::moving : ThreadActivity::polling;
  if (get_state_fraction("D") == 1 && history.get_sample_fraction(is_spawning) == 0) {
    const bool polls_a_driver = history.get_sample_fraction([](const ThreadSample& sample) {
      return is_in_syscall(sample, "ioctl");
    }) == 1;
    return history.has_woken() && !polls_a_driver ? ThreadActivity::moving : ThreadActivity::uninterruptible;
  }
  if (get_state_fraction("R") > 0.5) return classify_running_activity(history);
  if (!history.has_woken()) {
    return history.has_transient_child || history.get_thread().woke_between_snapshots
               ? ThreadActivity::polling
               : ThreadActivity::waiting;
  }
  // An ioctl passes its timeout in a structure that is not captured, so it counts as a timed wait.
  const auto is_timer_wait = [&](const ThreadSample& sample) {
    const bool sleeps_in_a_child =
        is_in_syscall(sample, "wait4") || is_in_syscall(sample, "waitid") || is_spawning(sample);
    return sample.thread->state == "R" || is_in_syscall(sample, "ioctl") || sleeps_in_a_child ||
           (sample.thread->call && sample.thread->call->has_timeout);
  };
  if (get_cpu_utilization(history) > busy_cpu_fraction && get_modal_location_fraction(history) < 1)
    return ThreadActivity::computing;
  return history.get_sample_fraction(is_timer_wait) > 0.5 && get_cpu_utilization(history) <= busy_cpu_fraction
             ? ThreadActivity::polling
             : ThreadActivity::moving;
}

Stack get_spin_loop_stack(const ThreadHistory& history) {
  Stack stable_stack = history.get_stable_stack();
  const auto innermost = std::ranges::find_if(stable_stack, [](const ClassifiedFrame& stack_frame) {
    return stack_frame.layer != CodeLayer::system;
  });
  // Search only the layer of the innermost frame: a loop in an outer layer is not the spin loop.
  const auto end = std::find_if(innermost, stable_stack.end(), [&](const ClassifiedFrame& stack_frame) {
    return stack_frame.layer != CodeLayer::system && stack_frame.layer != innermost->layer;
  });
  const auto loop = std::find_if(innermost, end, [&](const ClassifiedFrame& candidate) {
    const auto is_loop_frame = [&](const ClassifiedFrame& stack_frame) {
      return stack_frame.frame->in_loop && stack_frame.is_in_same_function(candidate);
    };
    return candidate.layer != CodeLayer::system &&
           history.get_sample_fraction([&](const ThreadSample& thread_sample) {
             return std::ranges::any_of(thread_sample.stack, is_loop_frame);
           }) > 0;
  });
  if (loop != end) stable_stack.erase(stable_stack.begin(), loop);
  return stable_stack;
}

}  // namespace hangtrap::analysis
