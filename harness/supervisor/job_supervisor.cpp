#include "harness/supervisor/job_supervisor.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <deque>
#include <thread>

#include "harness/supervisor/message_serialization.hpp"
#include "harness/supervisor/watch_protocol.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/process/signals.hpp"

namespace hangtrap::harness {
namespace {

/// A batch system that signals each process of a job has reached all of them after this time.
constexpr Duration signal_broadcast_delay = 50ms;
/// A signal that the front process has not reported after this time was sent only to the supervisor.
constexpr Duration unmatched_signal_lifetime = 5s;
/// The exit codes of a shell.
constexpr int not_executable_exit_code = 126;
constexpr int not_found_exit_code = 127;

/// Sends the job the signals that only the front process has received. The supervisor is in the job's process
/// group and batch job, so a signal that it has received too has already reached the job.
class SignalForwarder {
 public:
  SignalForwarder(int front_socket, const std::atomic<pid_t>& job_pid)
      : front_socket_(front_socket), job_pid_(job_pid) {
    sigset_t signals = make_full_signal_set();
    sigdelset(&signals, SIGCHLD);
    signals_ = os::FileDescriptor(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  }

  /// Returns when the front process has exited.
  void forward_signals() {
    while (true) {
      pollfd events[] = {{front_socket_, POLLIN, 0}, {signals_.get(), POLLIN, 0}};
      os::wait_for_any_event(
          events, requests_.empty() ? make_deadline(1h) : requests_.front().time + signal_broadcast_delay);
      for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) == sizeof info;)
        own_signals_.push_back({static_cast<int>(info.ssi_signo)});
      while (!own_signals_.empty() && get_time_since(own_signals_.front().time) > unmatched_signal_lifetime)
        own_signals_.pop_front();
      for (; !requests_.empty() && get_time_since(requests_.front().time) >= signal_broadcast_delay;
           requests_.pop_front())
        forward_signal(requests_.front().number);
      if (events[0].revents == 0) continue;
      JobNotice notice;
      if (::recv(front_socket_, &notice, sizeof notice, 0) != sizeof notice) return;
      requests_.push_back({notice.value});
    }
  }

 private:
  struct ReceivedSignal {
    int number = 0;
    Clock::time_point time = Clock::now();
  };

  void forward_signal(int number) {
    const auto own_signal = std::ranges::find(own_signals_, number, &ReceivedSignal::number);
    const bool is_broadcast = own_signal != own_signals_.end();
    if (is_broadcast) own_signals_.erase(own_signal);
    const pid_t pid = job_pid_;
    if (pid == 0) return;
    if (!is_broadcast) {
      ::kill(pid, number);
    } else if (::getpgid(pid) == pid) {
      // The job has left the process group. Had a shell started it, it would already have been the leader.
      ::kill(-pid, number);
    }
  }

  const int front_socket_;
  const std::atomic<pid_t>& job_pid_;
  os::FileDescriptor signals_;
  std::deque<ReceivedSignal> own_signals_;
  std::deque<ReceivedSignal> requests_;
};

[[noreturn]] void exec_job(os::Command command, const std::vector<os::FileDescriptor>& output_streams) {
  for (size_t index = 0; index < output_streams.size(); ++index)
    ::dup2(output_streams[index].get(), STDOUT_FILENO + static_cast<int>(index));
  std::vector<char*> arguments;
  for (std::string& argument : command.arguments) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  std::vector<char*> environment;
  for (std::string& variable : command.environment) environment.push_back(variable.data());
  environment.push_back(nullptr);
  environ = environment.data();
  ::execvp(arguments.front(), arguments.data());
  const int error = errno;
  ::dprintf(STDERR_FILENO, "hangtrap: cannot run %s: %s\n", arguments.front(), std::strerror(error));
  ::_exit(error == ENOENT ? not_found_exit_code : not_executable_exit_code);
}

class JobSupervisor {
 public:
  JobSupervisor(int request_socket, int exit_socket, int front_socket)
      : requests_(os::FileDescriptor(request_socket)),
        exits_(os::FileDescriptor(exit_socket)),
        front_socket_(front_socket) {}

  /// Returns false if no job was started.
  bool start_job() {
    send_message(requests_, ReadyMessage{::getpid()});
    const auto request = receive_message<SupervisorRequest>(requests_, make_deadline(60s));
    if (!request) return false;
    const sigset_t all_signals = make_full_signal_set();
    sigset_t inherited_mask;
    ::pthread_sigmask(SIG_SETMASK, &all_signals, &inherited_mask);
    const sighandler_t inherited_child_action = ::signal(SIGCHLD, SIG_DFL);
    const pid_t pid = ::fork();
    if (pid == 0) {
      ::signal(SIGCHLD, inherited_child_action);
      ::pthread_sigmask(SIG_SETMASK, &inherited_mask, nullptr);
      exec_job(std::get<StartRequest>(request->message).command, request->descriptors);
    }
    const StartResponse response{pid, pid < 0 ? errno : 0};
    if (pid > 0) send_job_notice(front_socket_, {JobNotice::Kind::started, pid});
    send_message(requests_, response);
    job_pid_ = std::max(pid, 0);
    return pid > 0;
  }

  /// Returns when the job has exited and the client has disconnected.
  void serve_requests() {
    os::SignalQueue child_signals{SIGCHLD};
    // A separate thread, so that a slow capture delays no signal.
    std::thread([this] { SignalForwarder(front_socket_, job_pid_).forward_signals(); }).detach();
    while (true) {
      while (child_signals.take_signal()) continue;
      reap_children();
      if (requests_.get_descriptor() < 0) exits_.close();
      if (requests_.get_descriptor() < 0 && job_pid_ == 0) return;
      pollfd events[] = {{requests_.get_descriptor(), POLLIN, 0},
                         {child_signals.get_descriptor(), POLLIN, 0}};
      if (!os::wait_for_any_event(events, make_deadline(1h)) || events[0].revents == 0) continue;
      auto request = receive_message<SupervisorRequest>(requests_, make_deadline(60s));
      if (auto* capture_request =
              request ? std::get_if<capture::CaptureRequest>(&request->message) : nullptr) {
        capture_request->may_interrupt = false;
        serve_capture_request(capturer_, *capture_request, requests_);
      } else {
        requests_.close();
      }
    }
  }

 private:
  void reap_children() {
    std::optional<ExitNotification> exit;
    int status = 0;
    pid_t child = 0;
    while ((child = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED | __WNOTHREAD)) > 0) {
      if (child != job_pid_) continue;
      if (WIFSTOPPED(status)) {
        // The front process ignores a ptrace stop.
        has_job_stopped_ = send_job_notice(front_socket_, {JobNotice::Kind::stopped, WSTOPSIG(status)});
        continue;
      }
      if (!WIFCONTINUED(status)) {
        exit = ExitNotification{job_pid_.exchange(0), status};
        send_job_notice(front_socket_, {JobNotice::Kind::exited, status});
      }
      // The front process has stopped with the job.
      if (has_job_stopped_ && ::getppid() == front_pid_) ::kill(front_pid_, SIGCONT);
    }
    if (!exit) return;
    exit->has_remaining_processes = child == 0;
    send_message(exits_, *exit);
  }

  os::Channel requests_;
  os::Channel exits_;
  const int front_socket_;
  const pid_t front_pid_ = ::getppid();
  /// 0 unless the job is running.
  std::atomic<pid_t> job_pid_ = 0;
  bool has_job_stopped_ = false;
  capture::ProcessCapturer capturer_{capture::TracerLifetime::outlives_target};
};

}  // namespace

void serve_capture_request(capture::ProcessCapturer& capturer, const capture::CaptureRequest& request,
                           os::Channel& requests) {
  const capture::CapturedProcess captured = capturer.capture_process(request);
  const auto* memory = dynamic_cast<const os::ProcfsProcessMemory*>(captured.memory.get());
  send_message(requests, captured.raw,
               memory != nullptr ? std::vector{memory->get_descriptor()} : std::vector<int>());
}

void supervise_job(int request_socket, int exit_socket, int front_socket) {
  ::prctl(PR_SET_NAME, job_supervisor_name.data());
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  reserve_standard_descriptors();
  for (const int socket : {request_socket, exit_socket, front_socket}) ::fcntl(socket, F_SETFD, FD_CLOEXEC);
  JobSupervisor supervisor(request_socket, exit_socket, front_socket);
  try {
    if (!supervisor.start_job()) ::_exit(0);
    release_inherited_descriptors(STDERR_FILENO + 1);
    supervisor.serve_requests();
  } catch (const std::exception&) {
    // The front process inherits the job.
  }
  // A tracing thread may still be completing a transfer for one of the job's remaining processes.
  for (siginfo_t child{}; os::get_abandoned_thread_count() != 0 &&
                          ::waitid(P_ALL, 0, &child, WEXITED | WNOHANG | __WNOTHREAD) == 0;)
    std::this_thread::sleep_for(1s);
  ::_exit(0);
}

}  // namespace hangtrap::harness
