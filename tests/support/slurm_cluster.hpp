#pragma once

#include <list>

#include "tests/support/processes.hpp"

namespace hangtrap::test {

/// A real Slurm cluster with the nodes n1 and n2, on loopback ports. Each node has four GPUs, which are plain
/// files, and the partition "reserved" is hidden. Skips the test if Slurm cannot run.
class SlurmCluster {
 public:
  explicit SlurmCluster(const StringList& extra_settings = {});
  ~SlurmCluster();

  /// Returns `command` with SLURM_CONF set to this cluster's configuration.
  StringList wrap_command(const StringList& command) const {
    return StringList{"env", "SLURM_CONF=" + configuration_path_} + command;
  }
  /// Runs `command`, requires exit status 0, and returns its trimmed standard output.
  std::string run_checked(const StringList& command) const;
  /// Submits `script` as a job on both nodes and returns the job id.
  std::string submit_job(const std::string& script) const;
  pid_t get_controller_pid() const { return daemons_.front().get_pid(); }
  pid_t get_second_node_pid() const { return daemons_.back().get_pid(); }

 private:
  std::string configuration_path_;
  std::list<ChildProcess> daemons_;
};

}  // namespace hangtrap::test
