#include "harness/watch/finding_notifier.hpp"

#include <filesystem>

#include "os/process/environment.hpp"

namespace hangtrap::harness {
namespace {

constexpr size_t max_pending_command_count = 4;

}  // namespace

FindingNotifier::FindingNotifier(const WatchContext& context, const OutputDirectory& output_directory,
                                 pid_t job_pid)
    : context_(context), job_pid_(job_pid), state_(std::make_shared<State>(output_directory)) {}

void FindingNotifier::announce_finding(const std::string& outcome, const std::string& signature,
                                       const std::string& summary, const std::string& snapshot_path) {
  has_findings_ = true;
  context_.log_message(outcome + ": " + summary + (snapshot_path.empty() ? "" : "; see " + snapshot_path));
  if (context_.plan.hooks.on_finding.empty()) return;
  if (state_->pending_count >= max_pending_command_count)
    return context_.log_message("--on-finding is skipped, because earlier commands are still running");
  std::vector<std::string> environment = context_.plan.environment;
  set_finding_variables(environment, state_->output_directory, outcome, signature, summary);
  os::set_variable(environment, "HANGTRAP_PID", std::to_string(job_pid_));
  os::set_variable(environment, "HANGTRAP_SNAPSHOT",
                   snapshot_path.empty() ? "" : std::filesystem::absolute(snapshot_path).string());
  ++state_->pending_count;
  worker_.submit([state = state_, environment, script = context_.plan.hooks.on_finding,
                  timeout = context_.on_finding_timeout, log_message = context_.log_message] {
    try {
      const CommandResult result = state->runner.run_script("on_finding", script, environment, timeout);
      if (result != CommandResult::succeeded)
        log_message(fmt::format("the --on-finding command {}; its output is in {}",
                                result == CommandResult::timed_out ? "timed out" : "failed",
                                state->output_directory.get_command_log_path()));
    } catch (const std::exception& error) {
      log_message(std::string("the --on-finding command did not run: ") + error.what());
    }
    --state->pending_count;
  });
}

}  // namespace hangtrap::harness
