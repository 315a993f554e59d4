#pragma once

#include <dlfcn.h>
#include <unistd.h>

#include <sstream>

#include "../scenario.hpp"

namespace hip {

/// Returns the argument for dlopen that loads the HIP runtime, whose file name changes with ROCm's major
/// version. Directories take precedence over versions, so that LD_LIBRARY_PATH and ROCM_PATH can select an
/// older one.
inline std::string find_runtime_library() {
  const auto list_paths = [](const std::string& prefix) {
    std::vector<std::string> paths;
    for (const char* suffix : {".7", ".6", ".5", ""}) paths.push_back(prefix + "libamdhip64.so" + suffix);
    return paths;
  };
  const std::string rocm_path = scenario::get_environment_variable("ROCM_PATH");
  std::istringstream directories(scenario::get_environment_variable("LD_LIBRARY_PATH") + ':' +
                                 (rocm_path.empty() ? "/opt/rocm" : rocm_path) + "/lib");
  for (std::string directory; std::getline(directories, directory, ':');) {
    for (const std::string& path : list_paths(directory + '/')) {
      if (!directory.empty() && access(path.c_str(), F_OK) == 0) return path;
    }
  }
  for (const std::string& name : list_paths("")) {
    if (dlopen(name.c_str(), RTLD_LAZY) != nullptr) return name;
  }
  return "libamdhip64.so";
}

}  // namespace hip
