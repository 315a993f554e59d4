// A run opens its heartbeat pipe, library log and trace buffer through paths in hangtrap's /proc/PID/fd. In a
// container those paths do not exist, and on another node they refer to the files of an unrelated process.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "probes/crash_notice.hpp"
#include "probes/library_log.hpp"
#include "probes/seccomp.hpp"
#include "recorder/layers/trace_buffer.hpp"

namespace hangtrap::probes {
namespace {

constexpr int reply_timeout_ms = 10'000;
/// Above the descriptor numbers that a program expects to get.
constexpr int min_descriptor = 512;

struct RunFiles {
  int heartbeat = -1;
  int library_log = -1;
  int trace_buffer = -1;
};

/// The name of the library log contains that of `socket`, which identifies the file.
bool are_run_files_accessible(const char* socket) {
  char target[256] = {};
  const char* log = getenv(library_log_variable);
  return log != nullptr && syscall(SYS_readlink, log, target, sizeof target - 1) > 0 &&
         strstr(target, socket) != nullptr;
}

RunFiles request_run_files(const char* socket) {
  RunFiles files;
  const int connection = send_crash_notice(socket, {});
  char byte = 0;
  iovec payload{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof files)] = {};
  msghdr message{nullptr, 0, &payload, 1, control, sizeof control, 0};
  pollfd reply{connection, POLLIN, 0};
  if (connection >= 0 && syscall(SYS_poll, &reply, 1, reply_timeout_ms) > 0 &&
      syscall(SYS_recvmsg, connection, &message, MSG_CMSG_CLOEXEC) > 0 && CMSG_FIRSTHDR(&message) != nullptr)
    memcpy(&files, CMSG_DATA(CMSG_FIRSTHDR(&message)), CMSG_FIRSTHDR(&message)->cmsg_len - CMSG_LEN(0));
  syscall(SYS_close, connection);
  return files;
}

/// Points the path in `variable` at the descriptor `received`. Any prefix before the path is kept.
void redirect_variable(const char* variable, int received) {
  const char* old_value = getenv(variable);
  const long duplicate = syscall(SYS_fcntl, received, F_DUPFD_CLOEXEC, min_descriptor);
  syscall(SYS_close, received);
  const char* old_path = old_value != nullptr ? strstr(old_value, "/proc/") : nullptr;
  if (old_path == nullptr) return;
  char self[32] = {};
  char value[128];
  const bool has_path = duplicate >= 0 && syscall(SYS_readlink, "/proc/self", self, sizeof self - 1) > 0;
  has_path ? snprintf(value, sizeof value, "%.*s/proc/%s/fd/%ld", static_cast<int>(old_path - old_value),
                      old_value, self, duplicate)
           : snprintf(value, sizeof value, "/dev/null");
  setenv(variable, value, 1);
}

void allow_any_tracer() {
  const int saved_errno = errno;
  syscall(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
  errno = saved_errno;
}

/// mpirun starts the ranks on its own node itself. The other launchers always use a daemon.
bool is_started_by_daemon(bool is_beside_hangtrap) {
  const char* const task_variables[] = {"SLURM_STEP_ID", "PALS_RANKID", "FLUX_TASK_RANK",
                                        "JSM_NAMESPACE_RANK", "LSF_PM_TASKID"};
  for (const char* name : task_variables) {
    if (getenv(name) != nullptr) return true;
  }
  return !is_beside_hangtrap && (getenv("PMI_RANK") != nullptr || getenv("PMIX_RANK") != nullptr);
}

__attribute__((constructor(101))) void find_run_files() {
  const char* socket = getenv(crash_socket_variable);
  if (socket == nullptr || has_own_seccomp_filter()) return;
  const int saved_errno = errno;
  const bool is_beside_hangtrap = are_run_files_accessible(socket);
  if (!is_beside_hangtrap) {
    const RunFiles files = request_run_files(socket);
    redirect_variable(heartbeat_variable, files.heartbeat);
    redirect_variable(library_log_variable, files.library_log);
    redirect_variable(trace_buffer_variable, files.trace_buffer);
  }
  // hangtrap inspects such a task through a helper, which is not the ancestor that Yama requires.
  if (is_started_by_daemon(is_beside_hangtrap)) {
    allow_any_tracer();
    // Yama's exception applies to one process, and a forked child does not inherit it.
    pthread_atfork(nullptr, nullptr, [] {
      if (!has_new_seccomp_filter()) allow_any_tracer();
    });
  }
  errno = saved_errno;
}

}  // namespace
}  // namespace hangtrap::probes
