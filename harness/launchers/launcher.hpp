#pragma once

#include <map>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/launchers/process_selection.hpp"
#include "os/concurrency/deadline.hpp"
#include "os/process/spawn.hpp"

namespace hangtrap::harness {

/// Set in the environment of node capture helpers, so that they are not mistaken for tasks of the job.
constexpr const char* node_capture_variable = "HANGTRAP_NODE_VISIT";

/// The launcher's controller is down or overloaded.
struct LauncherUnavailableError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// One step of a job, or the whole job.
struct JobStep {
  std::string job;
  /// Empty for the whole job.
  std::string step;
  std::vector<std::string> nodes;
  /// Identifies the step's processes if the launcher has no id for them.
  ProcessSelection selection;
  /// By node: the processes of `selection` that the latest capture found, and that belong only to this step.
  std::map<std::string, std::set<ProcessId>> owned_processes;

  /// Returns "JOB" or "JOB.STEP".
  std::string format_id() const { return step.empty() ? job : job + '.' + step; }
  /// The inverse of `format_id`. Leaves `nodes` empty.
  static JobStep parse_id(std::string_view id);
};

struct StartedSteps {
  std::vector<JobStep> steps;
  /// A job is waiting for nodes, or a step for resources that other steps hold.
  bool is_queued = false;
  /// The command names its nodes in a list that is unreadable or invalid.
  bool has_invalid_node_list = false;
  /// The command runs on more nodes than it names.
  bool has_unlisted_nodes = false;
};

/// How the snapshot of a node returns from its helper.
enum class ResultTransport { shared_directory, connection };

/// The names by which a launcher appears in messages and in a process list.
struct LauncherNames {
  std::string product;
  /// Starts a step and waits for it.
  std::string step_command;
  /// Allocates nodes and runs a local command, which can start steps.
  std::string allocation_command;
  /// Submits a job whose steps are started elsewhere, and so cannot be monitored from here.
  std::string batch_command;
};

/// A system that starts the tasks of a job on several nodes, outside the process tree of the command that
/// requested them.
///
/// Every call has a timeout. A call that queries the controller throws LauncherUnavailableError if there is
/// no response, and std::runtime_error with the launcher's own message for any other failure.
class Launcher {
 public:
  virtual ~Launcher() = default;

  virtual LauncherNames get_names() const = 0;
  virtual bool is_step_command(std::string_view process_name) const {
    return process_name == get_names().step_command;
  }
  virtual ResultTransport get_result_transport() const { return ResultTransport::shared_directory; }

  /// Resolves `id`, the value of --job, and lists its nodes. Throws unless the job or step is running.
  virtual JobStep find_running_step(const std::string& id) const = 0;
  /// Returns the steps that the launcher's commands among `processes` have started.
  virtual StartedSteps find_started_steps(const std::vector<pid_t>& processes) const = 0;
  /// Kills the remaining tasks of `step`. Returns true if it has ended on all nodes within `timeout`.
  virtual bool terminate_step(const JobStep& step, Duration timeout) const = 0;

  /// Returns a command that runs `helper_arguments` once on each of `step.nodes`, beside the job's tasks. The
  /// helpers inherit the command's environment, and the failure of one does not terminate the others.
  virtual os::Command create_helper_command(const JobStep& step,
                                            const std::vector<std::string>& helper_arguments) const = 0;
  /// In a helper: its index among the helpers of the same command, from 0.
  virtual unsigned get_helper_index() const = 0;
  /// In a helper: the tasks of `step` on this node and their descendants, without other helpers.
  virtual std::vector<pid_t> list_local_processes(const JobStep& step) const = 0;
  /// The launcher's name for this node. Empty outside a job.
  virtual std::string get_local_node_name() const = 0;
};

// Only these functions select an implementation. `hosts` is the value of --hosts.

/// Returns Slurm's launcher, which takes precedence for a command that runs one of Slurm's commands.
const Launcher& get_launcher();
/// Returns the launcher for any other command.
std::unique_ptr<const Launcher> create_fallback_launcher(const std::vector<std::string>& hosts);
/// Returns the launcher for `id`, the value of --job.
std::unique_ptr<const Launcher> create_job_launcher(const std::string& id,
                                                    const std::vector<std::string>& hosts);

}  // namespace hangtrap::harness
