#pragma once

#include "os/process/message_channel.hpp"

namespace hangtrap::harness {

/// The monitor process's connections to the other processes of `watch -- COMMAND`.
struct JobConnection {
  /// For the SupervisorClient.
  os::Channel requests;
  os::Channel exits;
  /// After the job's exit, the front process waits a few seconds for this pipe to close. Each byte that is
  /// written to it restarts that timeout.
  os::FileDescriptor completion_pipe;
};

/// Starts a job supervisor and a monitor process, and returns only in the monitor, with all signals blocked.
/// The calling process becomes the front process: it forwards signals to the job, stops when the job stops,
/// and exits with the job's status, or with the monitor's if no job starts. Call it before changing any
/// state that the job should inherit, and before any thread starts.
JobConnection fork_job_monitor();

}  // namespace hangtrap::harness
