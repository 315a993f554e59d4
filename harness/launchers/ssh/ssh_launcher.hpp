#pragma once

#include "harness/launchers/launcher.hpp"
#include "harness/launchers/ssh/host_list.hpp"

namespace hangtrap::harness::ssh {

/// Implements Launcher for a job that Slurm did not start, with the user's own ssh and its configuration. A
/// step is all that the monitored command has started on the job's nodes.
class SshLauncher final : public Launcher {
 public:
  /// If `hosts` is not empty, it replaces the hosts that the job names. `node_name` is given in a helper.
  explicit SshLauncher(HostList hosts = {}, std::string node_name = {})
      : hosts_(std::move(hosts)), node_name_(std::move(node_name)) {}

  LauncherNames get_names() const override;
  bool is_step_command(std::string_view process_name) const override;
  ResultTransport get_result_transport() const override { return ResultTransport::connection; }

  /// Without hosts, `id` must be the PBS or LSF job in which hangtrap runs.
  JobStep find_running_step(const std::string& id) const override;
  StartedSteps find_started_steps(const std::vector<pid_t>& processes) const override;
  /// A node that does not respond fails the call only if it is in `step.owned_processes`.
  bool terminate_step(const JobStep& step, Duration timeout) const override;

  /// `step` must have one node. The helper does not inherit the environment. The first argument, hangtrap's
  /// path, falls back to the node's PATH.
  os::Command create_helper_command(const JobStep& step,
                                    const std::vector<std::string>& helper_arguments) const override;
  unsigned get_helper_index() const override { return 0; }
  std::vector<pid_t> list_local_processes(const JobStep& step) const override;
  std::string get_local_node_name() const override { return node_name_; }

 private:
  HostList hosts_;
  std::string node_name_;
};

/// Returns true if this process is part of the PBS or LSF job `id`.
bool is_current_batch_job(const std::string& id);

}  // namespace hangtrap::harness::ssh
