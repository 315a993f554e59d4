#pragma once

#include <set>

#include "harness/supervisor/message_types.hpp"
#include "os/process/signals.hpp"

namespace hangtrap::harness {

/// All descendants of this process. As their subreaper, it retains them even if they leave their session.
class DescendantProcesses {
 public:
  /// Processes are started in `process_group`.
  explicit DescendantProcesses(pid_t process_group);

  /// The descriptor is readable when a child can be reaped.
  int get_descriptor() const { return signals_.get_descriptor(); }

  StartResponse start_process(const StartRequest& request, int input, int output);
  /// Returns the exit status of the most recently started process, only once.
  std::optional<ExitNotification> reap_exit();
  /// Sends SIGTERM to all descendants, and any other signal to the most recently started process. A batch
  /// system signals all processes of a job, so a signal that this process has also received is not sent
  /// again.
  void forward_signal(int signal);
  /// Returns in bounded time, even if some processes cannot be killed.
  TerminateResponse terminate_all(const TerminateRequest& request);

 private:
  bool has_children();
  bool wait_for_all_exits(Deadline deadline);

  os::SignalQueue signals_;
  /// Signals received during this run and not yet matched with a forwarding request.
  std::set<int> received_signals_;
  const pid_t process_group_;
  pid_t root_pid_ = 0;
  std::optional<ExitNotification> pending_exit_;
};

}  // namespace hangtrap::harness
