#pragma once

#include "evidence/system_state.hpp"

// Possible explanations of a failure. None of them is proof.
namespace hangtrap::analysis {

BOOST_DEFINE_ENUM_CLASS(HintKind, missing_code, mixed_runtimes)

struct Hint {
  HintKind kind = HintKind::missing_code;
  /// The library that lacks code for `isa`, or the libraries from different installations.
  std::vector<PathText> libraries;
  std::vector<SystemText> supported_isas;
  SystemText isa;
  /// A value of HSA_OVERRIDE_GFX_VERSION with which the GPU would run the code of a related architecture.
  SystemText override_version;
};
BOOST_DESCRIBE_STRUCT(Hint, (), (kind, libraries, supported_isas, isa, override_version))
HANGTRAP_STORED_NAME(&Hint::supported_isas, "has_code_for")

/// Finds the `modules` that contain GPU code, but none that one of the same vendor's `devices` can run.
std::vector<Hint> find_missing_code(const std::vector<Module>& modules, const std::vector<Device>& devices,
                                    const std::vector<Variable>& variables);

/// Parts of a GPU runtime that come from different installations.
std::vector<Hint> find_mixed_runtimes(const std::vector<Module>& modules);

/// Finds GPU memory that was allocated between `before` and `after`, and that no other process accounts for.
std::vector<GpuMemoryLeak> find_gpu_memory_leaks(const SystemState& before, const SystemState& after,
                                                 uint64_t after_run);

}  // namespace hangtrap::analysis
