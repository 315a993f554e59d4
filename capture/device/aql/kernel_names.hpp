#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <set>

#include "os/process/process_memory.hpp"

// Names the kernels of AQL packets from the code objects that ROCr lists for debuggers.
namespace hangtrap::capture {

/// The location of a code object: a range of a file or, if `path` is empty, of the process's memory.
struct CodeObjectLocation {
  std::string path;
  uint64_t offset = 0;
  std::optional<uint64_t> size;
};

/// Parses "file://PATH#offset=N&size=N", whose range is optional, or "memory://PID#offset=N&size=N".
std::optional<CodeObjectLocation> parse_code_object_uri(std::string_view uri);

/// Converts a path in the process to one that hangtrap can open, or to "".
using PathResolver = std::function<std::string(const std::string&)>;

/// Returns the demangled name of each of `kernel_objects` that is a kernel descriptor of a loaded code
/// object. `debug_address` is that of _amdgpu_r_debug. Blocks if the file system of a code object does.
std::map<uint64_t, std::string> find_kernel_names(const os::ProcessMemory& memory, uint64_t debug_address,
                                                  const PathResolver& resolve_path,
                                                  const std::set<uint64_t>& kernel_objects);

}  // namespace hangtrap::capture
