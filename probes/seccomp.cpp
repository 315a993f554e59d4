#include "probes/seccomp.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

namespace hangtrap::probes {
namespace {

long initial_filter_count = -1;

long parse_field(const char* status, const char* key) {
  const char* line = strstr(status, key);
  return line != nullptr ? strtol(line + strlen(key), nullptr, 10) : 0;
}

long read_filter_count() {
  const int saved_errno = errno;
  char status[16 * 1024];
  long size = 0;
  if (const long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC); file >= 0) {
    size = syscall(SYS_read, file, status, sizeof status - 1);
    syscall(SYS_close, file);
  }
  errno = saved_errno;
  status[size > 0 ? size : 0] = '\0';
  // Before Linux 5.9, there is only the mode.
  const long count = parse_field(status, "\nSeccomp_filters:");
  return count == 0 && parse_field(status, "\nSeccomp:") != 0 ? 1 : count;
}

}  // namespace

bool has_own_seccomp_filter() {
  if (initial_filter_count < 0) initial_filter_count = read_filter_count();
  const char* inherited_count = getenv(seccomp_filter_count_variable);
  return inherited_count != nullptr && initial_filter_count > strtol(inherited_count, nullptr, 10);
}

bool has_new_seccomp_filter() {
  return read_filter_count() > initial_filter_count;
}

}  // namespace hangtrap::probes
