#include "harness/gpu_cores/dump_settings.hpp"

#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <random>

#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr const char* trigger_variable = "CUDA_ENABLE_USER_TRIGGERED_COREDUMP";
constexpr const char* exception_variable = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION";
constexpr const char* pipe_variable = "CUDA_COREDUMP_PIPE";
constexpr const char* file_variable = "CUDA_COREDUMP_FILE";
constexpr const char* flags_variable = "CUDA_COREDUMP_GENERATION_FLAGS";
/// Never skip_abort, with which the program does not see a GPU fault at all.
constexpr const char* light_core_flags =
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_"
    "memory";
/// CUDA fails to initialize if the pipe's directory does not exist. Unlike a directory of hangtrap's own,
/// this one also exists in containers and on other nodes.
constexpr const char* dump_pipe_directory = "/dev/shm";
/// The driver allows 1023 characters for a whole path.
constexpr size_t max_core_directory_length = 800;

bool is_variable_enabled(const std::vector<std::string>& environment, const char* name) {
  const std::string value = os::find_variable(environment, name).value_or("");
  return !value.empty() && value != "0";
}

std::string replace_placeholder(std::string text, std::string_view placeholder, const std::string& value) {
  for (size_t index = 0; (index = text.find(placeholder, index)) != std::string::npos; index += value.size())
    text.replace(index, placeholder.size(), value);
  return text;
}

}  // namespace

std::vector<std::string> DumpPathPattern::find_files(std::optional<pid_t> process,
                                                     Timestamp start_time) const {
  if (text.empty()) return {};
  const std::string path = replace_placeholder(text, "%p", process ? std::to_string(*process) : "*");
  const std::string_view name = os::get_file_name(path);
  const std::string directory =
      replace_placeholder(path.substr(0, path.size() - name.size()), "%h", os::get_host_name());
  const std::string name_pattern =
      replace_placeholder(replace_placeholder(std::string(name), "%h", "*"), "%t", "*");
  std::vector<std::string> files;
  for (const std::string& entry : os::list_directory(directory.empty() ? "." : directory)) {
    struct stat status {};
    // An owned pattern is unique to a run, so it needs no comparison with the clock of a file server.
    if (::fnmatch(name_pattern.c_str(), entry.c_str(), FNM_EXTMATCH) == 0 &&
        ::lstat((directory + entry).c_str(), &status) == 0 &&
        (is_owned || status.st_mtime >=
                         std::chrono::floor<std::chrono::seconds>(start_time).time_since_epoch().count() - 1))
      files.push_back(directory + entry);
  }
  return files;
}

void DumpPathPattern::remove_owned_files() const {
  if (!is_owned) return;
  for (const std::string& file : find_files(std::nullopt, {})) ::unlink(file.c_str());
}

bool has_user_dump_settings(const std::vector<std::string>& environment) {
  return std::ranges::any_of(environment, [](std::string_view entry) {
    const std::string_view name = os::take_until(entry, '=');
    return name.starts_with("CUDA_") && name.find("COREDUMP") != std::string_view::npos &&
           name != "CUDA_COREDUMP_SHOW_PROGRESS";
  });
}

void enable_triggered_dumps(std::vector<std::string>& environment) {
  os::set_variable(environment, trigger_variable, "1");
}

GpuDumpSettings complete_dump_settings(std::vector<std::string>& environment,
                                       const std::string& core_directory) {
  const bool is_triggered = is_variable_enabled(environment, trigger_variable);
  const bool is_user_dumping_faults = is_variable_enabled(environment, exception_variable);
  if (!is_triggered && !is_user_dumping_faults) return {};
  const bool can_set_paths = is_triggered && are_dump_paths_usable(core_directory);
  const auto choose_pattern = [&](const char* variable, bool may_set, const std::string& owned_pattern,
                                  const char* driver_default) -> DumpPathPattern {
    if (const auto value = os::find_variable(environment, variable)) return {*value};
    if (!may_set) return {driver_default};
    os::set_variable(environment, variable, owned_pattern);
    return {owned_pattern, true};
  };
  const std::string id = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()());
  GpuDumpSettings settings;
  if (is_triggered)
    settings.pipe = choose_pattern(pipe_variable, can_set_paths,
                                   fmt::format("{}/hangtrap-{}-%h-%t-%p", dump_pipe_directory, id),
                                   "corepipe[._]*[._]%p");
  // A user who enabled dumps on faults expects them where the driver puts them.
  settings.core =
      choose_pattern(file_variable, can_set_paths && !is_user_dumping_faults,
                     fmt::format("{}/pending-{}-%h-%p", core_directory, id), "core[._]*[._]%p?(.nvcudmp)");
  if (settings.core.is_owned && !os::find_variable(environment, flags_variable))
    os::set_variable(environment, flags_variable, light_core_flags);
  return settings;
}

bool are_dump_paths_usable(const std::string& core_directory) {
  return ::access(dump_pipe_directory, W_OK | X_OK) == 0 &&
         core_directory.size() <= max_core_directory_length && core_directory.find('%') == std::string::npos;
}

}  // namespace hangtrap::harness
