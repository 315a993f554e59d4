#include "harness/watch/job_front_process.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <cstring>

#include "harness/supervisor/watch_protocol.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration monitor_exit_timeout = 5s;
constexpr int start_failure_exit_code = 2;

/// Applies the default action of `signal` to this process.
void raise_default_action(int signal) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  ::signal(signal, SIG_DFL);
  ::raise(signal);
  ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

[[noreturn]] void exit_with_wait_status(int status) {
  if (WIFSIGNALED(status)) {
    // A core file of this process could replace the job's.
    ::prctl(PR_SET_DUMPABLE, 0);
    raise_default_action(WTERMSIG(status));
  }
  ::_exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

class JobFrontProcess {
 public:
  JobFrontProcess(pid_t supervisor_pid, pid_t monitor_pid, os::FileDescriptor supervisor_socket)
      : supervisor_pid_(supervisor_pid), monitor_pid_(monitor_pid), socket_(std::move(supervisor_socket)) {
    const sigset_t all_signals = make_full_signal_set();
    signals_ = os::FileDescriptor(::signalfd(-1, &all_signals, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  /// Returns the wait status to exit with.
  int wait_for_job() {
    while (!job_status_) {
      if (job_pid_ == 0 && supervisor_status_ && WIFSIGNALED(*supervisor_status_)) return *supervisor_status_;
      if (job_pid_ == 0 && supervisor_status_ && monitor_status_) return *monitor_status_;
      pollfd events[] = {{socket_.get(), POLLIN, 0}, {signals_.get(), POLLIN, 0}};
      os::wait_for_any_event(events, make_deadline(1h));
      forward_signals();
      reap_children();
    }
    return *job_status_;
  }

  /// A batch system kills the monitor when this process exits, so it gets time to store the outcome.
  void wait_for_monitor(int completion_pipe) const {
    if (job_pid_ == 0) return;
    for (Deadline deadline = make_deadline(monitor_exit_timeout);;) {
      pollfd events[] = {{completion_pipe, POLLIN, 0}, {signals_.get(), POLLIN, 0}};
      if (!os::wait_for_any_event(events, deadline)) return;
      for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) == sizeof info;) {
        if (info.ssi_signo == SIGINT || info.ssi_signo == SIGTERM) return;
      }
      if (events[0].revents == 0) continue;
      if (char bytes[256]; ::read(completion_pipe, bytes, sizeof bytes) <= 0) return;
      deadline = make_deadline(monitor_exit_timeout);
    }
  }

 private:
  void forward_signals() {
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) == sizeof info;) {
      const auto signal = static_cast<int>(info.ssi_signo);
      if (signal == SIGCHLD || static_cast<pid_t>(info.ssi_pid) == supervisor_pid_) continue;
      // A terminal signals the whole process group, which includes the job.
      if (!send_job_notice(socket_.get(), {JobNotice::Kind::signal_received, signal}) && job_pid_ != 0 &&
          info.ssi_code != SI_KERNEL)
        ::kill(job_pid_, signal);
    }
  }

  void receive_notices() {
    for (JobNotice notice; socket_;) {
      const ssize_t size = ::recv(socket_.get(), &notice, sizeof notice, MSG_DONTWAIT);
      if (size < 0 && errno == EAGAIN) return;
      // ECONNRESET precedes the notices that are still queued.
      if (size == 0) socket_ = {};
      if (size != sizeof notice) continue;
      if (notice.kind == JobNotice::Kind::started) job_pid_ = notice.value;
      if (notice.kind == JobNotice::Kind::stopped) stop_with_job(notice.value);
      if (notice.kind == JobNotice::Kind::exited) job_status_ = notice.value;
    }
  }

  void stop_with_job(int signal) const {
    const auto stat = os::read_stat(job_pid_);
    const bool is_stop_signal =
        signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
    if (is_stop_signal && stat && stat->state == 'T') raise_default_action(signal);
  }

  /// If the supervisor is killed, the job becomes a child of this process.
  void reap_children() {
    while (true) {
      int status = 0;
      const pid_t child = ::waitpid(-1, &status, WNOHANG | WUNTRACED);
      receive_notices();
      if (child <= 0) return;
      if (WIFSTOPPED(status)) {
        if (child == job_pid_) stop_with_job(WSTOPSIG(status));
      } else if (child == job_pid_) {
        job_status_ = status;
      } else if (child == supervisor_pid_) {
        supervisor_status_ = status;
      } else if (child == monitor_pid_) {
        monitor_status_ = status;
      }
    }
  }

  const pid_t supervisor_pid_;
  const pid_t monitor_pid_;
  pid_t job_pid_ = 0;
  os::FileDescriptor socket_;
  os::FileDescriptor signals_;
  std::optional<int> job_status_;
  std::optional<int> supervisor_status_;
  std::optional<int> monitor_status_;
};

[[noreturn]] void exec_job_supervisor(const std::array<int, 3>& sockets) {
  for (const int socket : sockets) ::fcntl(socket, F_SETFD, 0);
  const std::string program = os::get_installation_directory() + "/hangtrap-keeper";
  ::execl(program.c_str(), job_supervisor_name.data(), std::to_string(sockets[0]).c_str(),
          std::to_string(sockets[1]).c_str(), std::to_string(sockets[2]).c_str(), nullptr);
  ::dprintf(STDERR_FILENO, "hangtrap: cannot start %s: %s\n", program.c_str(), std::strerror(errno));
  ::_exit(start_failure_exit_code);
}

pid_t fork_or_throw() {
  const pid_t pid = ::fork();
  if (pid < 0) throw std::system_error(os::get_last_error(), "cannot create a process");
  return pid;
}

}  // namespace

JobConnection fork_job_monitor() {
  reserve_standard_descriptors();
  auto [requests, peer_requests] = os::Channel::make_pair();
  auto [exits, peer_exits] = os::Channel::make_pair();
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
    throw std::system_error(os::get_last_error(), "cannot create a socket");
  os::FileDescriptor supervisor_socket(ends[0]);
  os::FileDescriptor front_socket(ends[1]);
  os::Pipe completion_pipe = os::make_pipe();
  ::fcntl(completion_pipe.writer.get(), F_SETFL, O_NONBLOCK);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);

  const sighandler_t inherited_child_action = ::signal(SIGCHLD, SIG_DFL);
  const sigset_t all_signals = make_full_signal_set();
  sigset_t inherited_mask;
  ::pthread_sigmask(SIG_SETMASK, &all_signals, &inherited_mask);
  const pid_t supervisor_pid = fork_or_throw();
  if (supervisor_pid == 0) {
    ::signal(SIGCHLD, inherited_child_action);
    ::pthread_sigmask(SIG_SETMASK, &inherited_mask, nullptr);
    exec_job_supervisor({peer_requests.get_descriptor(), peer_exits.get_descriptor(), front_socket.get()});
  }
  peer_requests.close();
  peer_exits.close();
  front_socket = {};

  const pid_t monitor_pid = fork_or_throw();
  if (monitor_pid == 0) {
    // Job control must neither stop the monitor nor block its messages.
    ::setsid();
    return {std::move(requests), std::move(exits), std::move(completion_pipe.writer)};
  }
  requests.close();
  exits.close();
  completion_pipe.writer = {};
  release_inherited_descriptors(STDERR_FILENO + 1);
  JobFrontProcess front(supervisor_pid, monitor_pid, std::move(supervisor_socket));
  const int status = front.wait_for_job();
  front.wait_for_monitor(completion_pipe.reader.get());
  exit_with_wait_status(status);
}

}  // namespace hangtrap::harness
