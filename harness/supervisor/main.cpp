// The supervisor starts runs for hangtrap, captures their thread state, and terminates them when hangtrap
// exits.

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>

#include "capture/process/threads/process_capturer.hpp"
#include "harness/supervisor/descendant_processes.hpp"
#include "harness/supervisor/job_supervisor.hpp"
#include "harness/supervisor/message_serialization.hpp"
#include "harness/supervisor/watch_protocol.hpp"
#include "os/process/resource_limits.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

constexpr TerminateRequest orphan_termination_request{.sigterm_timeout = 1s};

/// A run that is kept alive would die of SIGPIPE if nothing read its output and heartbeats.
[[noreturn]] void drain_until_closed(const std::vector<os::FileDescriptor>& streams) {
  pollfd events[] = {{streams.at(0).get(), POLLIN, 0}, {streams.at(1).get(), POLLIN, 0}};
  for (char discarded[4096]; events[0].fd >= 0 || events[1].fd >= 0;) {
    os::wait_for_any_event(events, make_deadline(1h));
    for (pollfd& event : events) {
      if (event.revents != 0 && ::read(event.fd, discarded, sizeof discarded) == 0) event.fd = -1;
    }
  }
  ::_exit(0);
}

/// Returns the id of a new process group whose leader is a zombie child of this process. Runs join it so
/// that, as in a shell script, a run is not a group leader and can call setpgid or setsid, and "kill 0" does
/// not reach the supervisor.
pid_t create_process_group() {
  const pid_t leader = ::fork();
  if (leader == 0) ::_exit(::setpgid(0, 0));
  if (siginfo_t exit{};
      leader < 0 || ::waitid(P_PID, static_cast<id_t>(leader), &exit, WEXITED | WNOWAIT) != 0)
    ::_exit(2);
  return leader;
}

/// Returns in the child. The parent is the guard: if the child is killed, it inherits the runs and terminates
/// them.
void fork_guard_process(pid_t run_group) {
  DescendantProcesses orphans(run_group);
  const pid_t supervisor_pid = ::fork();
  if (supervisor_pid < 0) ::_exit(2);
  if (supervisor_pid == 0) return;

  ::prctl(PR_SET_NAME, "run-guard");
  ::close(STDIN_FILENO);
  ::close(STDOUT_FILENO);
  if (int status = 0; ::waitpid(supervisor_pid, &status, 0) == supervisor_pid && WIFSIGNALED(status))
    orphans.terminate_all(orphan_termination_request);
  ::waitpid(run_group, nullptr, WNOHANG);
  ::_exit(0);
}

class Supervisor {
 public:
  Supervisor(pid_t guard_pid, pid_t run_group) : guard_pid_(guard_pid), descendants_(run_group) {}

  void serve_requests() {
    send_message(requests_, ReadyMessage{::getpid()});
    // A failure to send a response closes the channel.
    while (requests_.get_descriptor() >= 0) {
      if (const auto exit = descendants_.reap_exit()) send_message(exits_, *exit);
      pollfd events[] = {{requests_.get_descriptor(), POLLIN, 0}, {descendants_.get_descriptor(), POLLIN, 0}};
      if (!os::wait_for_any_event(events, make_deadline(1h)) || events[0].revents == 0) continue;
      auto request = receive_message<SupervisorRequest>(requests_, make_deadline(60s));
      if (!request) break;
      std::visit([&](const auto& message) { handle_request(message, request->descriptors); },
                 request->message);
    }
  }

  void terminate_all() { descendants_.terminate_all(orphan_termination_request); }

 private:
  using Descriptors = std::vector<os::FileDescriptor>;

  void handle_request(const StartRequest& request, const Descriptors& streams) {
    send_message(requests_, descendants_.start_process(request, streams.at(0).get(), streams.at(1).get()));
  }

  void handle_request(const capture::CaptureRequest& request, const Descriptors&) {
    serve_capture_request(capturer_, request, requests_);
  }

  void handle_request(const ForwardSignalRequest& request, const Descriptors&) {
    descendants_.forward_signal(request.signal);
  }

  void handle_request(const TerminateRequest& request, const Descriptors&) {
    send_message(requests_, descendants_.terminate_all(request));
  }

  void handle_request(const ReleaseRequest&, const Descriptors& streams) {
    if (::getppid() == guard_pid_) ::kill(guard_pid_, SIGKILL);
    requests_.close();
    exits_.close();
    ::signal(SIGCHLD, SIG_IGN);
    drain_until_closed(streams);
  }

  const pid_t guard_pid_;
  os::Channel requests_{os::FileDescriptor(STDIN_FILENO)};
  os::Channel exits_{os::FileDescriptor(STDOUT_FILENO)};
  DescendantProcesses descendants_;
  capture::ProcessCapturer capturer_{capture::TracerLifetime::outlives_target};
};

}  // namespace
}  // namespace hangtrap::harness

int main(int argc, char** argv) {
  if (argc == 1 && argv[0] == hangtrap::harness::output_relay_name) hangtrap::harness::relay_output();
  hangtrap::os::reduce_address_space_use();
  if (argc == 4 && argv[0] == hangtrap::harness::job_supervisor_name) {
    const auto parse_socket = [&](int index) {
      return hangtrap::os::parse_integer<int>(argv[index]).value_or(-1);
    };
    hangtrap::harness::supervise_job(parse_socket(1), parse_socket(2), parse_socket(3));
  }
  int type = 0;
  if (socklen_t size = sizeof type; ::getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &size) != 0) {
    std::fputs("hangtrap-keeper is an internal helper that only hangtrap can start\n", stderr);
    return 2;
  }
  // Renamed so that it survives "pkill -9 hangtrap" and can terminate the runs.
  ::prctl(PR_SET_NAME, "run-keeper");
  const pid_t guard_pid = ::getpid();
  const pid_t run_group = hangtrap::harness::create_process_group();
  hangtrap::harness::fork_guard_process(run_group);
  hangtrap::harness::Supervisor supervisor(guard_pid, run_group);
  try {
    supervisor.serve_requests();
  } catch (const std::exception&) {
    // hangtrap reports the supervisor's exit. The runs must still be terminated.
  }
  supervisor.terminate_all();
  ::_exit(0);
}
