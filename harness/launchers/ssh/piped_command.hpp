#pragma once

#include "os/process/spawn.hpp"

namespace hangtrap::harness::ssh {

struct PipedOutput {
  std::string text;
  /// The end of standard error.
  std::string errors;
  bool timed_out = false;
};

/// Runs `command` without a terminal, with `input` as its standard input. Kills its process group when it
/// closes its standard output, exceeds `output_limit` or reaches `deadline`. Throws if it cannot be started.
PipedOutput run_piped_command(const os::Command& command, std::string_view input, Deadline deadline,
                              size_t output_limit);

}  // namespace hangtrap::harness::ssh
