#pragma once

#include "capture/process/capture_target.hpp"
#include "harness/supervisor/message_types.hpp"
#include "os/process/message_channel.hpp"

namespace hangtrap::harness {

/// The client of one supervisor process. When it is destroyed, the supervisor terminates all processes that
/// it has started. Methods throw if the supervisor has exited or times out.
class SupervisorClient {
 public:
  static constexpr const char* disconnected_message = "hangtrap-keeper was killed or is not responding";

  SupervisorClient();
  /// Connects to the supervisor of `watch -- COMMAND`, which only starts and captures, and never terminates.
  SupervisorClient(os::Channel requests, os::Channel exits);
  SupervisorClient(const SupervisorClient&) = delete;
  ~SupervisorClient();

  pid_t get_pid() const { return pid_; }
  bool is_disconnected() const {
    return requests_.get_descriptor() < 0 ||
           os::wait_for_event(exits_.get_descriptor(), POLLHUP, Clock::now());
  }
  /// Returns an error if the executable's file system is not responding. The supervisor may then be
  /// disconnected.
  os::Result<pid_t> start_run(const StartRequest& request, int input, int output) {
    return start_process(request, {input, output});
  }
  os::Result<pid_t> start_process(const StartRequest& request, const std::vector<int>& streams);
  capture::CaptureTarget make_target();
  void forward_signal(int signal);
  TerminateResponse terminate_run(const TerminateRequest& request);
  void release_run(int output, int heartbeats);

  /// The descriptor is readable when receive_exit has a notification.
  int get_exit_descriptor() const { return exits_.get_descriptor(); }
  ExitNotification receive_exit();

 private:
  os::Channel requests_{os::FileDescriptor()};
  os::Channel exits_{os::FileDescriptor()};
  pid_t guard_pid_ = 0;
  pid_t pid_ = 0;
};

}  // namespace hangtrap::harness
