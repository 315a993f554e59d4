#pragma once

#include <cstdint>

// The message that the crash hook sends. The hook then waits for the connection to close.
namespace hangtrap::probes {

/// Names an abstract Unix socket.
constexpr const char* crash_socket_variable = "HANGTRAP_CRASH_SOCKET";

/// The pid of the supervisor, which is the parent of the run's root process.
constexpr const char* supervisor_pid_variable = "HANGTRAP_KEEPER_PID";
constexpr const char* heartbeat_variable = "HANGTRAP_HEARTBEAT";

/// With `signal` 0, it requests the run's files instead, which are returned as file descriptors.
struct CrashNotice {
  int32_t thread;
  int32_t signal;
  /// The si_code: positive if the kernel raised the signal for a fault at `address`.
  int32_t code;
  uint64_t address;
};

/// Returns the connection on which `notice` was sent, or -1. Async-signal-safe.
int send_crash_notice(const char* socket, const CrashNotice& notice);

}  // namespace hangtrap::probes
