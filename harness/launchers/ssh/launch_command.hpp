#pragma once

#include <optional>

#include "harness/launchers/ssh/host_list.hpp"

// Finds a job's hosts in the arguments and environment of the command that launches it. Only the launcher's
// own options are read, never those of the program that it starts.
namespace hangtrap::harness::ssh {

enum class LaunchKind {
  none,
  /// The mpirun or mpiexec of Open MPI, Hydra or PALS.
  mpi,
  torchrun,
  /// ssh, pdsh and similar commands, which do not pass on their environment.
  remote_shell,
  /// pbsdsh, whose tasks have only the batch job's variables.
  batch_shell,
  /// blaunch, jsrun, aprun and flux.
  task_launcher
};

/// `name` is the file name of an executable.
LaunchKind classify_launcher_name(std::string_view name);

struct LaunchCommand {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  /// The directory of relative paths in `arguments`.
  std::string working_directory;

  LaunchKind get_kind() const;
};

struct LaunchHosts {
  HostList hosts;
  /// The minimum number of nodes that the command asks for, or 0 if it does not say.
  size_t node_count = 0;
};

/// Returns the hosts in the options of `command`, or else those of its PBS or LSF job. Returns none for a
/// command that is no launcher or is confined to this node. Throws if a list is unreadable or invalid.
LaunchHosts find_launch_hosts(const LaunchCommand& command);

/// Hydra splits its list in place, so the arguments of a running mpiexec show only the first host reliably.
/// Returns the host on which `command`, an ssh or blaunch of that mpiexec, starts a proxy.
std::optional<std::string> find_hydra_proxy_host(const LaunchCommand& command);

/// Returns the hosts of the PBS or LSF job to which `environment` belongs. Throws like find_launch_hosts.
HostList find_batch_hosts(const std::vector<std::string>& environment);

/// For redaction: every host in the batch job's list and in the options of any launcher in `commands`, which
/// can be wrapped in `env` or `sh -c`. Skips invalid lists.
HostList list_mentioned_hosts(const std::vector<LaunchCommand>& commands);

}  // namespace hangtrap::harness::ssh
