#pragma once

#include "symbolizer/core/core_memory.hpp"

namespace hangtrap::capture {

/// NUL-terminated strings, as in /proc/PID/cmdline and /proc/PID/environ.
struct InitialStrings {
  std::string command_line;
  std::string environment;
};

/// Reads the strings that exec placed at the top of the main thread's stack. Returns `std::nullopt` if the
/// core lacks that memory.
std::optional<InitialStrings> read_initial_strings(const symbolizer::CoreMemory& memory);

}  // namespace hangtrap::capture
