#pragma once

#include "capture/process/threads/raw_process.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Returns the address of the futex on which `thread` is blocked, or 0.
uint64_t get_futex_address(const RawThread& thread);

/// Moves the Python thread states and asyncio tasks of `symbolized` into `process`, with thread ids
/// translated out of the process's PID namespace. All three arguments have the same threads in the same
/// order.
void add_python_state(Process& process, const RawProcess& raw, symbolizer::SymbolizedStacks& symbolized);

}  // namespace hangtrap::capture
