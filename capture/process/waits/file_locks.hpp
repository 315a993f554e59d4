#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "capture/process/waits/call_arguments.hpp"

namespace hangtrap::capture {

/// A lock from flock or fcntl that is held or requested.
struct FileLock {
  /// Locks from flock never conflict with those from fcntl.
  bool is_from_flock = false;
  bool is_exclusive = false;
  int64_t first_byte = 0;
  int64_t last_byte = INT64_MAX;

  bool conflicts_with(const FileLock& other) const;
};

/// Returns the locks in `fdinfo`, the content of /proc/PID/fdinfo/DESCRIPTOR.
std::vector<FileLock> parse_held_locks(std::string_view fdinfo);

/// Returns the lock that `call`, a blocked flock or fcntl, requests; nullopt if its range is unknown.
std::optional<FileLock> read_requested_lock(const os::ProcessMemory& memory, const os::SystemCall& call);

}  // namespace hangtrap::capture
