#pragma once

#include "harness/launchers/launcher.hpp"

namespace hangtrap::harness::slurm {

/// Implements Launcher with Slurm's commands and environment variables. Needs no privileges.
class SlurmLauncher final : public Launcher {
 public:
  LauncherNames get_names() const override;

  JobStep find_running_step(const std::string& id) const override;
  StartedSteps find_started_steps(const std::vector<pid_t>& processes) const override;
  bool terminate_step(const JobStep& step, Duration timeout) const override;

  os::Command create_helper_command(const JobStep& step,
                                    const std::vector<std::string>& helper_arguments) const override;
  unsigned get_helper_index() const override;
  std::vector<pid_t> list_local_processes(const JobStep& step) const override;
  std::string get_local_node_name() const override;
};

}  // namespace hangtrap::harness::slurm
