#pragma once

#include <cstdint>

#include "probes/child_log.hpp"

namespace hangtrap::probes {

/// Names a file that holds one LibraryLogBuffer, to which each process adds its libraries when it exits with
/// a failure. LD_DEBUG would give the same information, but it writes to whatever file a program later opens
/// with the descriptor number of its log.
constexpr const char* library_log_variable = "HANGTRAP_LIBRARY_LOG";
/// If it is set, the libraries are also logged when a process succeeds, and before each dlclose.
constexpr const char* log_everything_variable = "HANGTRAP_LIBRARY_LOG_ALL";

/// Shared memory that is mapped when a process starts. Logging then needs no system call, which a seccomp
/// filter that the program has installed since could refuse.
struct LibraryLogBuffer {
  /// The number of bytes of `paths` that have been reserved. It can exceed the capacity.
  uint64_t size;
  /// An open-addressing set of the hashes of the logged paths.
  uint64_t hashes[4096];
  /// NUL-terminated paths, as the dynamic loader names them.
  char paths[256 * 1024];
  ChildLog children;
};

/// Makes no system call.
void log_libraries_at_exit(int status);

}  // namespace hangtrap::probes
