#pragma once

#include "os/process/environment.hpp"

namespace hangtrap::capture {

/// Returns `environment` as it is given to hangtrap's own programs that initialize a GPU runtime.
inline std::vector<std::string> make_helper_environment(std::vector<std::string> environment) {
  // With this variable, the CUDA driver leaves a pipe in the working directory.
  os::unset_variable(environment, "CUDA_ENABLE_USER_TRIGGERED_COREDUMP");
  return environment;
}

}  // namespace hangtrap::capture
