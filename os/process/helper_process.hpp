#pragma once

#include <memory>

#include "os/concurrency/deadline.hpp"
#include "os/process/spawn.hpp"

namespace hangtrap::os {

struct HelperOutput {
  std::string text;
  bool succeeded = false;
  bool timed_out = false;
  /// Expires when the abandoned process has exited.
  std::weak_ptr<void> abandonment_token;
};

enum class CapturedStreams { output, output_and_errors };

/// Runs `command` and captures its standard output. At `deadline` the process is killed and abandoned.
Result<HelperOutput> run_helper(const Command& command, Deadline deadline, size_t output_limit,
                                CapturedStreams streams = CapturedStreams::output);

}  // namespace hangtrap::os
