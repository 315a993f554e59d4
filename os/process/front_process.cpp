#include "os/process/front_process.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_descriptor.hpp"

namespace hangtrap::os {
namespace {

pid_t worker_pid = 0;
int early_status_writer = -1;

bool has_children() {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

[[noreturn]] void run_front_process(const FileDescriptor& early_status) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2}) {
    const auto previous = ::signal(signal, [](int received) { ::kill(worker_pid, received); });
    if (previous == SIG_IGN && signal == SIGHUP) ::signal(signal, SIG_IGN);
  }
  if (unsigned char status = 0; ::read(early_status.get(), &status, 1) == 1) ::_exit(status);
  int status = 0;
  ::waitpid(worker_pid, &status, 0);
  if (WIFSIGNALED(status)) {
    ::signal(WTERMSIG(status), SIG_DFL);
    ::raise(WTERMSIG(status));
  }
  ::_exit(WEXITSTATUS(status));
}

}  // namespace

void run_and_exit(const std::function<int()>& work) {
  ::signal(SIGCHLD, SIG_DFL);
  // Otherwise the next opened file would reuse the descriptor of a closed standard stream.
  for (int descriptor = 0; (descriptor = ::open("/dev/null", O_RDWR)) >= 0;) {
    if (descriptor <= STDERR_FILENO) continue;
    ::close(descriptor);
    break;
  }
  Pipe early_status = make_pipe();
  const pid_t front_pid = ::getpid();
  // After "app & exec hangtrap stacks $!", Yama allows only this process, the parent, to read the target.
  worker_pid = has_children() ? -1 : ::fork();
  if (worker_pid > 0) {
    early_status.writer = {};
    run_front_process(early_status.reader);
  }
  if (worker_pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() != front_pid) ::_exit(2);
  }
  early_status_writer = early_status.writer.get();
  const int status = work();
  if (get_abandoned_thread_count() != 0) exit_without_waiting(status);
  std::fflush(nullptr);
  ::_exit(status);
}

void exit_without_waiting(int status) {
  std::fflush(nullptr);
  // Close the standard streams so that their readers see end of file.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::close(stream);
  const auto byte = static_cast<unsigned char>(status);
  [[maybe_unused]] const auto written = ::write(early_status_writer, &byte, 1);
  ::_exit(status);
}

}  // namespace hangtrap::os
