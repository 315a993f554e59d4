#include "capture/process/waits/file_locks.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include <sstream>

#include "os/text_fields.hpp"

namespace hangtrap::capture {

bool FileLock::conflicts_with(const FileLock& other) const {
  return is_from_flock == other.is_from_flock && (is_exclusive || other.is_exclusive) &&
         first_byte <= other.last_byte && other.first_byte <= last_byte;
}

std::vector<FileLock> parse_held_locks(std::string_view fdinfo) {
  std::vector<FileLock> locks;
  while (!fdinfo.empty()) {
    // For example "lock:	1: POSIX  ADVISORY  WRITE 359 00:13:11691 0 EOF".
    std::istringstream line{std::string(os::take_until(fdinfo, '\n'))};
    std::string key, unused, type, access, first_byte, last_byte;
    if (line >> key >> unused >> type >> unused >> access >> unused >> unused >> first_byte >> last_byte &&
        key == "lock:")
      locks.push_back({type == "FLOCK", access == "WRITE", os::parse_integer<int64_t>(first_byte).value_or(0),
                       os::parse_integer<int64_t>(last_byte).value_or(INT64_MAX)});
  }
  return locks;
}

std::optional<FileLock> read_requested_lock(const os::ProcessMemory& memory, const os::SystemCall& call) {
  if (call.number == SYS_flock) return FileLock{true, (call.arguments[1] & LOCK_EX) != 0};
  const auto request = memory.read_value<struct flock>(call.arguments[2]);
  if (!request || request->l_start < 0) return std::nullopt;
  // The file position and size at the time of the call are unknown.
  if (request->l_whence != SEEK_SET) return std::nullopt;
  FileLock lock{false, request->l_type == F_WRLCK, request->l_start};
  if (request->l_len < 0) {
    lock.first_byte += request->l_len;
    lock.last_byte = request->l_start - 1;
  } else if (request->l_len > 0 && request->l_len <= INT64_MAX - request->l_start) {
    lock.last_byte = request->l_start + request->l_len - 1;
  }
  return lock;
}

}  // namespace hangtrap::capture
