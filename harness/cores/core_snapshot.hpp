#pragma once

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"
#include "symbolizer/symbolizer.hpp"

// Takes a snapshot from core files; see docs/cores.md. Nothing is read of this machine's own state.
namespace hangtrap::harness {

struct CoreReadOptions {
  /// The cores of processes and of NVIDIA GPUs.
  std::vector<std::string> paths;
  std::string sysroot;
  std::vector<std::string> debug_directories;
  /// Those of the symbolizer.
  bool with_lines = true;
};

/// Returns only the stacks and the GPU cores' kernels. Throws if a file is not a readable core.
Snapshot read_core_stacks(const CoreReadOptions& options, symbolizer::Symbolizer& symbolizer);

/// Returns all evidence that the cores have, with a diagnosis. Throws if a file is not a readable core.
Snapshot diagnose_cores(const CoreReadOptions& options, symbolizer::Symbolizer& symbolizer,
                        const analysis::Rules& rules);

}  // namespace hangtrap::harness
