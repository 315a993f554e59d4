#pragma once

#include <list>

#include "tests/support/processes.hpp"

namespace hangtrap::test {

/// A head node and the nodes "zanzibar1" to "zanzibar2", which run sshd. Each has its own network namespace
/// and host name, and each but the head its own PID namespace. A bridge connects them to each other and to
/// nothing else. The subdirectory "unshared" of the test's directory is a different one on each node.
///
/// Skips the test without root, sshd or namespaces.
class SshCluster {
 public:
  static constexpr const char* head_name = "zanzibar0";

  /// `client_settings` is the start of the ssh client's configuration.
  explicit SshCluster(int node_count, const std::string& client_settings = "");

  /// Returns `command`, to be run on the head node. Its PATH has an ssh that uses the cluster's keys.
  StringList wrap_command(const StringList& command) const;
  /// Runs hangtrap on the head node.
  ProcessResult run_hangtrap(const StringList& arguments) const;

  /// Returns the pids, in the test's namespace, of the live processes named `name` on node `number`.
  std::vector<pid_t> find_processes(int number, const std::string& name) const;
  /// Returns the sorted destinations of the ssh commands that hangtrap has run, each once.
  static StringList list_contacted_hosts();

 private:
  void start_node(int number);

  std::string directory_ = std::filesystem::absolute(".cluster");
  /// The head node is first.
  std::list<ChildProcess> nodes_;
};

}  // namespace hangtrap::test
