#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "probes/chaos/shared_state.hpp"

namespace hangtrap::probes::chaos {

/// All of a script's locks are acquired from the same native frames, so its sites are told apart by line.
struct PythonLocation {
  /// A hash of the file names and lines, from the innermost frame to the script's second frame.
  uint64_t context = 0;
  /// Those of the script's innermost frame, or of the innermost frame if all are in the standard library.
  std::string_view file;
  std::string_view function;
  int line = 0;
  bool is_in_script = false;
  bool is_innermost_frame = false;
};

void initialize_python_location(const SharedState& state);

/// Returns std::nullopt unless this thread holds the GIL of a supported CPython. Allocates nothing, and runs
/// no Python code.
std::optional<PythonLocation> read_python_location();

/// Returns true if `frame` is in the executable or library that has the interpreter.
bool is_interpreter_frame(const FrameEntry& frame);
/// Call only if read_python_location has found a location. Returns the argument for acquire_gil.
void* release_gil();
void acquire_gil(void* python_thread);

}  // namespace hangtrap::probes::chaos
