#pragma once

#include "harness/launchers/launcher.hpp"

// Wrappers for Slurm's commands. Each has a timeout, and throws with Slurm's error message on failure.
namespace hangtrap::harness::slurm {

/// `id` is "123", "123.0" or an array task such as "123_4". Throws unless it is running.
JobStep resolve_job_step(const std::string& id);

/// Returns the steps that the `srun` and `salloc` commands among `processes` have started.
StartedSteps find_launched_steps(const std::vector<pid_t>& processes);

/// Kills the remaining tasks of `step`. Returns true if the step has ended on all nodes within `timeout`.
bool cancel_step(const JobStep& step, Duration timeout);

/// Returns the options that let an overlapping step start on any nodes of `job`, whatever the job's steps
/// hold, with access to the job's GPUs where that is possible.
std::vector<std::string> get_helper_resource_options(const std::string& job);

/// Returns an empty string outside a job.
std::string get_local_node_name();

/// The command's environment omits the variables through which an enclosing allocation would affect it.
os::Command make_slurm_command(std::vector<std::string> arguments);

}  // namespace hangtrap::harness::slurm
