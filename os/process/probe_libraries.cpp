#include "os/process/probe_libraries.hpp"

#include <mutex>
#include <set>

#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::os {

namespace {

const std::string& get_probe_directory() {
  static const std::string path = get_installation_directory() + "/probes";
  static const FileDescriptor directory(::open(path.c_str(), O_PATH | O_CLOEXEC));
  // LD_PRELOAD and similar lists have no way to quote these characters.
  static const std::string usable_path =
      path.find_first_of(" :$") == std::string::npos ? path : get_descriptor_path(directory.get());
  return usable_path;
}

}  // namespace

Result<std::string> find_probe(const std::string& name) {
  static std::mutex mutex;
  static std::set<std::string> found_names;
  const std::string path = get_probe_directory() + "/libhangtrap-" + name + ".so";
  const std::lock_guard lock(mutex);
  if (!found_names.contains(name) && ::access(path.c_str(), R_OK) != 0) return get_last_error();
  found_names.insert(name);
  return path;
}

void preload_probe(std::vector<std::string>& environment, const std::string& name) {
  if (const auto path = find_probe(name); !path)
    throw std::system_error(path.error(),
                            "cannot read libhangtrap-" + name + ".so in " + get_probe_directory());
  // The loader expands ${PLATFORM}, so that a 32-bit process gets a library of its own class. That costs it a
  // readlink, so it is used only where it can matter. A shell or make that evaluates the variable expands
  // this spelling to nothing, which leaves the path of the 64-bit library.
  static const bool has_32_bit_loader = ::access("/lib/ld-linux.so.2", F_OK) == 0;
  append_to_variable(
      environment, "LD_PRELOAD",
      get_probe_directory() + (has_32_bit_loader ? "/${PLATFORM}" : "") + "/libhangtrap-" + name + ".so",
      ':');
}

}  // namespace hangtrap::os
