#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <string_view>

#include "os/files/file_descriptor.hpp"
#include "os/files/file_io.hpp"

// What the front process and the supervisor of `watch -- COMMAND` share.
namespace hangtrap::harness {

/// The values of argv[0] that select the other modes of hangtrap-keeper.
constexpr std::string_view job_supervisor_name = "job-keeper";
constexpr std::string_view output_relay_name = "job-relay";

/// One packet on the socket between the two processes.
struct JobNotice {
  enum class Kind { started, stopped, exited, signal_received };
  Kind kind = Kind::started;
  /// The job's pid, its stop signal, its wait status, or the signal that the front process has received.
  int value = 0;
};

inline bool send_job_notice(int socket, JobNotice notice) {
  return ::send(socket, &notice, sizeof notice, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof notice;
}

/// Prevents new descriptors from taking the number of a closed standard stream. An exec closes it again.
inline void reserve_standard_descriptors() {
  int descriptor = 0;
  while ((descriptor = ::open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && descriptor <= STDERR_FILENO) continue;
  ::close(descriptor);
}

/// Closes the descriptors that were inherited for the job, so that their peers see end of file when the job
/// closes them. Standard streams below `first_kept_stream` become /dev/null.
inline void release_inherited_descriptors(int first_kept_stream) {
  const os::FileDescriptor null_device(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (int stream = 0; stream < first_kept_stream; ++stream) ::dup2(null_device.get(), stream);
  // hangtrap opens all its own descriptors with O_CLOEXEC.
  for (const int descriptor : os::list_numeric_entries("/proc/self/fd")) {
    if (descriptor > STDERR_FILENO && ::fcntl(descriptor, F_GETFD) == 0) ::close(descriptor);
  }
}

inline sigset_t make_full_signal_set() {
  sigset_t signals;
  sigfillset(&signals);
  return signals;
}

}  // namespace hangtrap::harness
