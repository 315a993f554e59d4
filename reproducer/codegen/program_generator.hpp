#pragma once

#include "reproducer/step_planner.hpp"

namespace hangtrap::reproducer {

/// A standalone C++ program that makes the calls of a CallTrace.
struct GeneratedProgram {
  CallSelection selection;
  std::string source;
  size_t line_count = 0;
  size_t thread_count = 0;
  /// The source line of the call in which the recorded run ended.
  std::optional<size_t> fatal_line;
  /// Indexes into the trace's calls.
  std::vector<size_t> calls;
  /// The hashes of the real kernels that it reads from kernels/1 and so on.
  std::vector<uint64_t> code_hashes;
  std::vector<std::string> omitted_calls;
  std::vector<std::string> deviations;
};

GeneratedProgram generate_program(const CallTrace& trace, CallSelection selection, KernelMode kernel_mode);

/// Uses the longest call history that fits in fewer than 200 lines, or else the shortest program found.
GeneratedProgram generate_short_program(const CallTrace& trace, KernelMode kernel_mode);

}  // namespace hangtrap::reproducer
