#pragma once

#include <string>
#include <vector>

#include "os/result.hpp"

namespace hangtrap::os {

/// Resolves `name` through the PATH of `environment`, as a shell does. An unresponsive file system is an
/// error.
Result<std::string> find_executable(const std::string& name, const std::vector<std::string>& environment);

}  // namespace hangtrap::os
