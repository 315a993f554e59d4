#pragma once

#include "reproducer/codegen/program_generator.hpp"
#include "reproducer/codegen/shell_scripts.hpp"

namespace hangtrap::reproducer {

constexpr const char* program_name = "reproducer";

struct ReadmeDetails {
  /// The failure of the recorded program; empty if it passed.
  std::string summary;
  /// The result of running the reproducer; empty if it has not been run.
  std::string verification;
  /// Whether the user requested the real kernels.
  bool has_real_kernels = false;
};

/// Returns the program with its README and scripts. The caller adds the real kernels.
std::vector<NamedFile> generate_recorded_reproducer(const CallTrace& trace, const GeneratedProgram& program,
                                                    const FailureConditions& conditions,
                                                    const ReadmeDetails& details);

}  // namespace hangtrap::reproducer
