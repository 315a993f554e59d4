#include "harness/campaign/command_runner.hpp"

#include <filesystem>
#include <thread>

#include "evidence/quoting.hpp"
#include "os/process/environment.hpp"

namespace hangtrap::harness {

void set_finding_variables(std::vector<std::string>& environment, const OutputDirectory& output_directory,
                           std::string_view outcome, std::string_view signature, std::string_view summary) {
  os::set_variable(environment, "HANGTRAP_FOLDER",
                   std::filesystem::absolute(output_directory.get_path()).string());
  os::set_variable(environment, "HANGTRAP_OUTCOME", outcome);
  os::set_variable(environment, "HANGTRAP_SIGNATURE", signature);
  os::set_variable(environment, "HANGTRAP_SUMMARY", escape_unprintable(summary));
}

CommandResult CommandRunner::run_command(std::string_view title, const os::Command& command,
                                         Duration timeout) {
  if (!supervisor_ || supervisor_->is_disconnected()) supervisor_.emplace();
  if (!log_) log_.emplace(output_directory_.get_command_log_path());
  log_->start_section(title);
  const os::FileDescriptor null_device(::open("/dev/null", O_RDWR | O_CLOEXEC));
  const auto child = supervisor_->start_run({command}, null_device.get(), log_->get_writer());
  if (!child) return CommandResult::failed;
  const Deadline deadline = make_deadline(timeout);
  while (Clock::now() < deadline && should_continue_()) {
    if (!os::wait_for_event(supervisor_->get_exit_descriptor(), POLLIN,
                            std::min(deadline, make_deadline(100ms))))
      continue;
    log_->flush();
    return supervisor_->receive_exit().status == 0 ? CommandResult::succeeded : CommandResult::failed;
  }
  const CommandResult result =
      Clock::now() < deadline ? CommandResult::interrupted : CommandResult::timed_out;
  supervisor_.reset();
  log_->flush();
  return result;
}

CommandResult CommandRunner::run_script(std::string_view title, const std::string& script,
                                        std::vector<std::string> environment, Duration timeout) {
  return script.empty()
             ? CommandResult::succeeded
             : run_command(title, {"/bin/sh", {"sh", "-c", script}, std::move(environment)}, timeout);
}

bool CommandRunner::sleep_interruptibly(Duration duration) const {
  for (const Deadline deadline = make_deadline(duration); should_continue_();
       std::this_thread::sleep_until(std::min(deadline, make_deadline(100ms)))) {
    if (Clock::now() >= deadline) return true;
  }
  return false;
}

std::string CommandRunner::format_error(std::string_view title, CommandResult result) {
  const std::string text = log_ ? log_->get_last_line() : "";
  return fmt::format("the plan's {} command {}{}{} (its output is in {})", title,
                     result == CommandResult::timed_out     ? "timed out"
                     : result == CommandResult::interrupted ? "was interrupted"
                                                            : "failed",
                     text.empty() ? "" : ": ", text, output_directory_.get_command_log_path());
}

}  // namespace hangtrap::harness
