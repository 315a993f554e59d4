#pragma once

#include <functional>

#include "reproducer/codegen/program_generator.hpp"

namespace hangtrap::reproducer {

enum class ReductionTrialResult { still_fails, does_not_fail, budget_exhausted };

struct ReductionResult {
  GeneratedProgram program;
  /// Whether every reduction step was tried.
  bool is_complete = true;
};

/// Removes threads, early calls and kinds of calls from a failing `program` for as long as `run_trial`
/// reports that it still fails.
ReductionResult reduce_program(const CallTrace& trace, GeneratedProgram program,
                               const std::function<ReductionTrialResult(const GeneratedProgram&)>& run_trial);

}  // namespace hangtrap::reproducer
