#pragma once

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::analysis {

struct ClassifiedFrame {
  const Frame* frame;
  std::string_view module;
  CodeLayer layer;

  bool is_in_same_function(const ClassifiedFrame& other) const;
};

/// Innermost first.
using Stack = std::vector<ClassifiedFrame>;

struct ThreadSample {
  const Process* process;
  const Thread* thread;
  Duration time_offset;
  Stack stack;
};

/// One thread across all samples of a snapshot. It holds pointers into the snapshot.
struct ThreadHistory {
  /// In chronological order. The first is from the sample that reports display.
  std::vector<ThreadSample> samples;
  /// The thread exited before the last sample, or is a script's `sleep` that started late in the stall.
  bool is_transient = false;
  bool has_transient_child = false;

  const Process& get_process() const { return *samples.front().process; }
  const Thread& get_thread() const { return *samples.front().thread; }
  const Stack& get_stack() const { return samples.front().stack; }
  bool is_main() const { return get_thread().tid == get_process().pid; }
  /// Ignores the first sample, which may itself have woken the thread to read its registers.
  bool has_woken() const {
    return samples.size() > 1 && samples.back().thread->wakeup_count != samples[1].thread->wakeup_count;
  }

  template <class Predicate>
  double get_sample_fraction(Predicate predicate) const {
    return static_cast<double>(std::ranges::count_if(samples, predicate)) /
           static_cast<double>(samples.size());
  }

  /// Returns the outer frames that are in the same functions in every sample.
  Stack get_stable_stack() const;
  bool matches(const ThreadMatch& match) const;
};

/// Returns a history for each live thread of the first sample.
std::vector<ThreadHistory> build_thread_histories(const Snapshot& snapshot, const Rules& rules);

/// Returns an element for each of `process.frames`.
Stack classify_frames(const Process& process, const Rules& rules);

/// Returns stack.end() if the stack has no frame of the program.
Stack::const_iterator find_innermost_program_frame(const Stack& stack);
/// Like find_innermost_program_frame, for Python code that is not from an installed package.
Stack::const_iterator find_innermost_script_frame(const Stack& stack);

}  // namespace hangtrap::analysis
