#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "harness/supervisor/job_supervisor.hpp"
#include "harness/supervisor/watch_protocol.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration window_size_interval = 100ms;

/// Blocks for as long as the job's own write would have.
bool write_to_destination(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = ::write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (size >= 0) {
      bytes.remove_prefix(static_cast<size_t>(size));
    } else if (errno == EAGAIN || errno == EINTR) {
      os::wait_for_event(STDOUT_FILENO, POLLOUT, make_deadline(1h));
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

void relay_output() {
  ::prctl(PR_SET_NAME, output_relay_name.data());
  // The job must be able to print after a batch system has signaled all its processes.
  const sigset_t all_signals = make_full_signal_set();
  ::pthread_sigmask(SIG_SETMASK, &all_signals, nullptr);
  ::fcntl(STDERR_FILENO, F_SETFL, O_NONBLOCK);
  const bool is_terminal = ::isatty(STDOUT_FILENO) != 0;
  for (char chunk[64 * os::KiB];;) {
    if (winsize size{}; is_terminal && ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
      ::ioctl(STDIN_FILENO, TIOCSWINSZ, &size);
    if (!os::wait_for_event(STDIN_FILENO, POLLIN, make_deadline(is_terminal ? window_size_interval : 1h)))
      continue;
    const ssize_t size = ::read(STDIN_FILENO, chunk, sizeof chunk);
    if (size <= 0 || !write_to_destination({chunk, static_cast<size_t>(size)})) ::_exit(0);
    std::ignore = ::write(STDERR_FILENO, chunk, static_cast<size_t>(size));
  }
}

}  // namespace hangtrap::harness
