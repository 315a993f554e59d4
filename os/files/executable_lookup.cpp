#include "os/files/executable_lookup.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/stalled_file_system.hpp"
#include "os/process/environment.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::os {
namespace {

std::error_code check_executable(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return get_last_error();
  if (S_ISDIR(status.st_mode)) return std::make_error_code(std::errc::is_a_directory);
  return ::access(path.c_str(), X_OK) == 0 ? std::error_code() : get_last_error();
}

Result<std::string> search_executable_path(const std::string& name, const std::string& directories) {
  if (name.find('/') != std::string::npos) {
    if (const std::error_code error = check_executable(name)) return error;
    return name;
  }
  for (std::string_view search_path = directories; !search_path.empty();) {
    const std::string directory(take_until(search_path, ':'));
    std::string candidate = (directory.empty() ? "." : directory) + '/' + name;
    if (!check_executable(candidate)) return candidate;
  }
  return std::make_error_code(std::errc::no_such_file_or_directory);
}

}  // namespace

Result<std::string> find_executable(const std::string& name, const std::vector<std::string>& environment) {
  // Skipping an unresponsive directory could find a different program than the shell would.
  auto found = run_with_timeout(
      10s, [name, directories = find_variable(environment, "PATH").value_or("/usr/bin:/bin")] {
        return search_executable_path(name, directories);
      });
  return found ? std::move(*found) : make_stalled_file_system_error();
}

}  // namespace hangtrap::os
