#pragma once

#include "analysis/diagnosis/thread_history.hpp"

namespace hangtrap::analysis {

struct ClassifiedTask {
  const AsyncTask* task;
  Stack stack;
};

/// Returns a chain of asyncio tasks in which each awaits the next, from the main task of the event loop on
/// thread `tid` to the task that most likely blocks it. Empty if the loop has no task with a program frame.
std::vector<ClassifiedTask> find_task_path(const Process& process, pid_t tid, const Rules& rules);

}  // namespace hangtrap::analysis
