#pragma once

#include <sys/types.h>

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "os/concurrency/deadline.hpp"
#include "os/result.hpp"

namespace hangtrap::os {

struct Command {
  std::string executable;
  /// Includes argv[0].
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
};

struct SpawnOptions {
  /// Standard input, output and error; -1 is /dev/null. No other descriptor is inherited.
  std::array<int, 3> streams{-1, -1, -1};
  /// If true, the child is killed when this process exits.
  bool dies_with_parent = true;
  /// Lets a debugger that is not an ancestor attach under Yama.
  bool allows_any_tracer = false;
  /// A process group of our session for the child to join. With 0, the child leads a new session.
  pid_t process_group = 0;
  /// Deadline for loading the executable and its interpreter.
  Deadline deadline = make_deadline(30s);
  /// Held until an abandoned child has exited.
  std::shared_ptr<void> token;
};

/// Starts a child with default signal handling. The caller reaps it. At the deadline, returns
/// make_stalled_file_system_error() and kills the child, which may not exit immediately.
Result<pid_t> spawn(const Command& command, const SpawnOptions& options);

}  // namespace hangtrap::os
