#pragma once

#include <string>
#include <vector>

#include "os/result.hpp"

namespace hangtrap::os {

/// Returns the path of libhangtrap-NAME.so, in a form that is valid in LD_PRELOAD and similar lists.
Result<std::string> find_probe(const std::string& name);

/// Appends libhangtrap-NAME.so to LD_PRELOAD. Throws if it is not installed.
void preload_probe(std::vector<std::string>& environment, const std::string& name);

}  // namespace hangtrap::os
