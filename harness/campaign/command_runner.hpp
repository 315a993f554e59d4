#pragma once

#include <functional>

#include "evidence/output_directory.hpp"
#include "harness/run/supervisor_client.hpp"
#include "harness/storage/command_log.hpp"

namespace hangtrap::harness {

enum class CommandResult { succeeded, failed, timed_out, interrupted };

/// Sets the variables that describe a finding to an on_finding command.
void set_finding_variables(std::vector<std::string>& environment, const OutputDirectory& output_directory,
                           std::string_view outcome, std::string_view signature, std::string_view summary);

/// Runs plan hooks and the health probe. Their output goes to commands.log in the output directory.
/// Background processes that they start live until this object is destroyed.
class CommandRunner {
 public:
  /// `should_continue` is polled every 100 ms.
  CommandRunner(const OutputDirectory& output_directory, std::function<bool()> should_continue)
      : output_directory_(output_directory), should_continue_(std::move(should_continue)) {}

  CommandResult run_command(std::string_view title, const os::Command& command, Duration timeout);
  /// An empty script succeeds.
  CommandResult run_script(std::string_view title, const std::string& script,
                           std::vector<std::string> environment, Duration timeout);
  /// Returns false if `should_continue` returns false before `duration` has elapsed.
  bool sleep_interruptibly(Duration duration) const;
  /// Returns an error message with `title`, `result` and the last line of the command's output.
  std::string format_error(std::string_view title, CommandResult result);

 private:
  const OutputDirectory& output_directory_;
  std::function<bool()> should_continue_;
  std::optional<CommandLog> log_;
  std::optional<SupervisorClient> supervisor_;
};

}  // namespace hangtrap::harness
