#pragma once

#include <atomic>

#include "harness/campaign/command_runner.hpp"
#include "harness/watch/watch_context.hpp"

namespace hangtrap::harness {

/// Announces the findings of a watched job on standard error, and runs the --on-finding command for each. The
/// commands run one at a time on another thread.
class FindingNotifier {
 public:
  FindingNotifier(const WatchContext& context, const OutputDirectory& output_directory, pid_t job_pid);

  /// `outcome` is "stall" or the name of an Outcome.
  void announce_finding(const std::string& outcome, const std::string& signature, const std::string& summary,
                        const std::string& snapshot_path);
  bool has_findings() const { return has_findings_; }
  bool has_pending_commands() const { return state_->pending_count != 0; }

 private:
  /// Shared with the worker thread.
  struct State {
    explicit State(OutputDirectory directory) : output_directory(std::move(directory)) {}

    const OutputDirectory output_directory;
    CommandRunner runner{output_directory, [] { return true; }};
    std::atomic<size_t> pending_count = 0;
  };

  const WatchContext& context_;
  const pid_t job_pid_;
  bool has_findings_ = false;
  std::shared_ptr<State> state_;
  os::SerialWorker worker_;
};

}  // namespace hangtrap::harness
