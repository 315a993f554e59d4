#pragma once

#include "symbolizer/python/python_frames.hpp"

namespace hangtrap::symbolizer {

constexpr size_t max_asyncio_task_count = 20'000;

struct PythonTask {
  /// Its stack is empty, and its thread id is in the process's own PID namespace.
  AsyncTask task;
  /// Innermost first.
  std::vector<Frame> frames;
};

/// Appends the pending tasks of the interpreter at `interpreter` to `tasks`, up to max_asyncio_task_count.
/// `debug_section` is the address of _asyncio's table of offsets, which exists since 3.14, or 0.
void read_asyncio_tasks(PythonFrameReader& frames, uint64_t interpreter,
                        const std::vector<PythonThread>& threads, uint64_t debug_section,
                        std::vector<PythonTask>& tasks);

}  // namespace hangtrap::symbolizer
