#pragma once

#include <map>

#include "reproducer/codegen/stub_kernels.hpp"

namespace hangtrap::reproducer {

enum class KernelMode { stub, real };

/// A call that the generated program makes.
struct ProgramStep {
  size_t call_index = 0;
  /// The events of the call's `waits` argument that the generated program completes.
  std::vector<uint32_t> waits;
  /// Object indexes, including a kernel's arguments at its launch. A modification is ordered against every
  /// other use.
  std::vector<uint32_t> read_objects;
  std::vector<uint32_t> modified_objects;
  std::vector<uint32_t> created_objects;
};

/// OpenCL keeps an object alive until the work on it is complete. Level Zero and clSVMFree do not.
inline bool frees_immediately(const GpuCall& call, const CallTrace& trace) {
  return (trace.get_descriptor().releases_immediately &&
          (call.category == CallCategory::reference_count || call.category == CallCategory::reset)) ||
         call.name == "clSVMFree";
}

/// Whether `operand` is CU_STREAM_LEGACY or CU_STREAM_PER_THREAD, which no call creates.
inline bool is_default_stream(const Operand& operand) {
  return operand.name == "stream" && (operand.get_number() == 1 || operand.get_number() == 2);
}

/// The number of omitted calls, by reason and call name.
using Omissions = std::map<std::string, std::map<std::string, size_t>>;

/// Returns the selected calls whose input objects are created by other selected calls.
std::vector<ProgramStep> plan_steps(const CallTrace& trace, const CallSelection& selection,
                                    const StubKernels& stub_kernels, KernelMode kernel_mode,
                                    Omissions& omissions);

}  // namespace hangtrap::reproducer
