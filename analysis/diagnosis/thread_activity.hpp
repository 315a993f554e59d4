#pragma once

#include "analysis/diagnosis/thread_history.hpp"

namespace hangtrap::analysis {

/// The behaviour of one thread across the samples of a snapshot.
enum class ThreadActivity {
  computing,  ///< running, and its registers and locals do not repeat
  moving,     ///< woken by other threads, or changing its code location
  spinning,   ///< running without progress
  polling,    ///< waking on its own timer, at one code location
  waiting,
  uninterruptible,
  stopped,
};

/// CPU utilization above which a thread that wakes periodically is doing real work, not only polling.
constexpr double busy_cpu_fraction = 0.2;

/// Returns the CPU time that the thread would have used between `earlier` and `later` on an unloaded machine.
std::chrono::nanoseconds estimate_cpu_demand(const Thread& earlier, const Thread& later);

ThreadActivity classify_activity(const ThreadHistory& history);

/// Returns the frames from the function that contains the spin loop outwards. They are stable while the leaf
/// frame changes.
Stack get_spin_loop_stack(const ThreadHistory& history);

/// Returns the innermost non-system layer that the program's own code has called into.
std::optional<CodeLayer> find_called_layer(const Stack& stack);

}  // namespace hangtrap::analysis
