#pragma once

#include "evidence/missing_evidence.hpp"
#include "symbolizer/elf/address_space.hpp"
#include "symbolizer/python/asyncio_tasks.hpp"
#include "symbolizer/python/python_thread_state.hpp"

namespace hangtrap::symbolizer {

/// Innermost first, in one group for each call of the interpreter loop on the native stack.
using PythonStack = std::vector<std::vector<Frame>>;

/// Thread ids here and in PythonStacks are in the process's own PID namespace.
struct PythonRequest {
  /// The futex on which each blocked thread waits.
  std::map<pid_t, uint64_t> futex_addresses;
  /// The threads whose native stacks are in take_gil. They wake every few milliseconds, so they are not
  /// always found blocked.
  std::vector<pid_t> gil_waiters;
  /// Also read the asyncio tasks, and the names and referring threads of the objects that threads wait on.
  bool with_references = false;
  /// Returns the address of the .AsyncioDebug section, or 0. Called only if it is needed.
  std::function<uint64_t()> find_asyncio_section = [] { return 0; };
};

struct PythonStacks {
  std::map<pid_t, PythonStack> threads;
  std::map<pid_t, PythonThreadState> thread_states;
  std::vector<PythonTask> tasks;
  /// Why `threads` is empty although the process runs Python.
  const char* error = nullptr;
  std::vector<MissingEvidence> missing_evidence;
};

/// Reads CPython's own structures. `interpreter` is the module that contains the interpreter loop.
PythonStacks read_python_stacks(MemoryPageCache& memory, const LoadedModule& interpreter,
                                const PythonRequest& request);

}  // namespace hangtrap::symbolizer
