#pragma once

#include "tests/support/processes.hpp"

namespace hangtrap::test {

/// Returns the prefix in which scripts/test has installed conda-forge's "gpu-runtimes" or "openmpi", or skips
/// the test.
inline std::string get_runtime_prefix(const std::string& name) {
  std::string prefix = BUILD_DIRECTORY "/" + name;
  if (!std::filesystem::exists(prefix + "/lib")) skip_test(name + " from conda-forge is not installed");
  return prefix;
}

/// Returns the variables that select conda-forge's loaders, PoCL and ROCr.
inline StringList get_current_runtime_variables() {
  const std::string prefix = get_runtime_prefix("gpu-runtimes");
  return {"LD_LIBRARY_PATH=" + prefix + "/lib", "OCL_ICD_VENDORS=" + prefix + "/etc/OpenCL/vendors/pocl.icd"};
}

}  // namespace hangtrap::test
