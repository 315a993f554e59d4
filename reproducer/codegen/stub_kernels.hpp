#pragma once

#include <map>

#include "reproducer/call_trace.hpp"

namespace hangtrap::reproducer {

struct KernelArgumentType {
  enum class Kind { value, local, buffer, sampler, image };
  Kind kind = Kind::value;
  /// The size in bytes, for Kind::value.
  uint64_t size = 4;
  /// The OpenCL C type, for Kind::image.
  std::string type;

  auto operator<=>(const KernelArgumentType&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Empty kernels that take the same arguments as the recorded ones.
class StubKernels {
 public:
  explicit StubKernels(const CallTrace& trace);

  /// Here and below, `kernel` is an index into the trace's objects.
  const std::vector<KernelArgumentType>& get_argument_types(uint32_t kernel) const {
    return signatures_[signature_indexes_.at(kernel)];
  }
  /// Adds the stub for `kernel` to the generated code and returns its name. Without `kernel`, returns the
  /// name of any stub.
  std::string register_kernel(std::optional<uint32_t> kernel);

  std::vector<std::string> generate_opencl_c();
  std::vector<uint32_t> generate_spirv();

 private:
  std::vector<std::vector<KernelArgumentType>> signatures_{{}};
  std::map<uint32_t, size_t> signature_indexes_;
  std::vector<size_t> used_signatures_;
};

/// Returns the buffer, sampler or memory object that the kernel argument `value` refers to, if any.
std::optional<uint32_t> get_argument_object(const Operand& value, const CallTrace& trace);

}  // namespace hangtrap::reproducer
