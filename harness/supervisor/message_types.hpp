#pragma once

#include <variant>

#include "capture/process/threads/raw_process.hpp"
#include "os/concurrency/deadline.hpp"
#include "os/process/spawn.hpp"

// Requests and responses use the socket on the supervisor's standard input. Exit notifications go to its
// standard output.
namespace hangtrap::harness {

/// The supervisor's first message. The process that hangtrap started is the guard, not the supervisor.
struct ReadyMessage {
  pid_t supervisor_pid = 0;
};

/// Sent with the run's input and output descriptors.
struct StartRequest {
  os::Command command;
  bool may_be_kept = false;
};
struct StartResponse {
  pid_t pid = 0;
  int error = 0;
};

struct TerminateRequest {
  /// How long to wait for the processes to exit by themselves, and then how long to wait after SIGTERM.
  Duration exit_timeout{};
  Duration sigterm_timeout{};
};
struct TerminateResponse {
  /// The names of the processes that had to be terminated.
  std::vector<std::string> terminated_names;
  std::vector<pid_t> survivors;
};

/// Leaves the run alive. Sent with the read ends of the run's output and heartbeat pipes. Has no response.
struct ReleaseRequest {};

/// Forwards a signal that hangtrap has received. Has no response.
struct ForwardSignalRequest {
  int signal = 0;
};

using SupervisorRequest = std::variant<StartRequest, capture::CaptureRequest, TerminateRequest,
                                       ReleaseRequest, ForwardSignalRequest>;

struct ExitNotification {
  pid_t pid = 0;
  int status = 0;
  bool has_remaining_processes = false;
};

}  // namespace hangtrap::harness
