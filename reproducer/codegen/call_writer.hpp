#pragma once

#include <set>

#include "reproducer/codegen/loop_folding.hpp"
#include "reproducer/step_planner.hpp"

namespace hangtrap::reproducer {

/// Formats steps as C++ statements, and collects the resources that those need.
class CallWriter {
 public:
  /// `variable_names` has the variable name of each object.
  CallWriter(const CallTrace& trace, const std::vector<std::string>& variable_names,
             StubKernels& stub_kernels, KernelMode kernel_mode)
      : trace_(trace),
        variable_names_(variable_names),
        stub_kernels_(stub_kernels),
        kernel_mode_(kernel_mode) {}

  Statement write_statement(const ProgramStep& step);

  /// The largest number of bytes that a call reads from or writes to host memory.
  uint64_t host_buffer_size = 4096;
  /// The hashes of the real kernels, in the order of their files.
  std::vector<uint64_t> code_hashes;
  /// Descriptions of how the generated calls differ from the recorded ones.
  std::set<std::string> deviations;

 private:
  std::string format_operand(const Operand& operand, const Operand* next);
  std::string format_operands(const std::vector<Operand>& operands);
  std::string format_call();
  std::string format_program_creation();
  std::string format_structure(const Operand& operand);
  std::string format_properties(const Operand& operand);
  std::string format_memory_pointer(const Operand& operand);
  std::string format_kernel_argument(const Operand& operand);
  std::string format_output(const Operand& operand);
  std::string format_code_file(const Operand& code);
  std::string format_cuda_call();
  std::string format_cuda_operand(const Operand& operand);
  /// Returns a statement that makes the call's context current, or "" if it is.
  std::string format_cuda_context_switch();
  std::vector<uint32_t> get_object_ids(const Operand& operand) const;

  const CallTrace& trace_;
  const std::vector<std::string>& variable_names_;
  StubKernels& stub_kernels_;
  KernelMode kernel_mode_;
  const ProgramStep* step_ = nullptr;
  const GpuCall* call_ = nullptr;
  Statement statement_;
  /// The current CUDA context of each thread index.
  std::map<uint32_t, std::optional<uint32_t>> current_contexts_;
  /// Code that follows the call on the same line.
  std::string trailing_code_;
};

}  // namespace hangtrap::reproducer
