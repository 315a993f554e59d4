#pragma once

// The HSA runtime loads machine code only, so a kernel is compiled with ROCm's clang, or the system's.

#include <spawn.h>
#include <sys/wait.h>

#include <filesystem>
#include <optional>

#include "../scenario.hpp"

namespace hsa {

/// Returns the path of a clang that has ld.lld in the same directory, or "" if there is none.
inline std::string find_compiler() {
  std::istringstream directories(scenario::get_environment_variable("ROCM_PATH", "/opt/rocm") +
                                 "/llvm/bin:" + scenario::get_environment_variable("PATH"));
  for (std::string directory; std::getline(directories, directory, ':');) {
    if (access((directory + "/clang").c_str(), X_OK) == 0 &&
        access((directory + "/ld.lld").c_str(), X_OK) == 0)
      return directory + "/clang";
  }
  return "";
}

/// Compiles OpenCL C to a code object. ROCm's device libraries are not linked, so `source` must call no
/// library function.
inline std::optional<std::string> compile_kernel(const std::string& source, const std::string& target,
                                                 const std::string& options) {
  std::string directory = std::filesystem::temp_directory_path() / "hsa-load-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) scenario::skip("cannot create a temporary directory");
  std::ofstream(directory + "/kernel.cl") << source;
  std::vector<std::string> command{
      find_compiler(),          "-target", "amdgcn-amd-amdhsa",     "-mcpu=" + target, "-O2",
      directory + "/kernel.cl", "-o",      directory + "/kernel.co"};
  std::istringstream option_stream(options);
  for (std::string argument; option_stream >> argument;) command.push_back(argument);
  std::vector<char*> arguments(command.size() + 1);
  std::transform(command.begin(), command.end(), arguments.begin(),
                 [](std::string& argument) { return argument.data(); });
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0)
    waitpid(child, &status, 0);
  std::string code = scenario::read_file(directory + "/kernel.co");
  std::filesystem::remove_all(directory);
  return status == 0 ? std::optional(std::move(code)) : std::nullopt;
}

}  // namespace hsa
