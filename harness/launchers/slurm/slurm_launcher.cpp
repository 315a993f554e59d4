#include "harness/launchers/slurm/slurm_launcher.hpp"

#include <fmt/format.h>

#include "harness/launchers/slurm/slurm_commands.hpp"
#include "harness/launchers/slurm/task_processes.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::slurm {

LauncherNames SlurmLauncher::get_names() const {
  return {
      .product = "Slurm", .step_command = "srun", .allocation_command = "salloc", .batch_command = "sbatch"};
}

JobStep SlurmLauncher::find_running_step(const std::string& id) const {
  return resolve_job_step(id);
}

StartedSteps SlurmLauncher::find_started_steps(const std::vector<pid_t>& processes) const {
  return find_launched_steps(processes);
}

bool SlurmLauncher::terminate_step(const JobStep& step, Duration timeout) const {
  return cancel_step(step, timeout);
}

os::Command SlurmLauncher::create_helper_command(const JobStep& step,
                                                 const std::vector<std::string>& helper_arguments) const {
  const std::string node_count = std::to_string(step.nodes.size());
  os::Command command = make_slurm_command(
      {"srun", "--jobid=" + step.job, "--overlap", "--nodes=" + node_count, "--ntasks=" + node_count,
       "--ntasks-per-node=1", fmt::format("--nodelist={}", fmt::join(step.nodes, ",")), "--cpu-bind=none",
       "--mpi=none", "--no-kill", "--kill-on-bad-exit=0", "--time=5", "--job-name=hangtrap", "--input=none",
       "--export=ALL", "--chdir=/"});
  std::ranges::move(get_helper_resource_options(step.job), std::back_inserter(command.arguments));
  command.arguments.insert(command.arguments.end(), helper_arguments.begin(), helper_arguments.end());
  return command;
}

unsigned SlurmLauncher::get_helper_index() const {
  const char* task_index = std::getenv("SLURM_PROCID");
  return os::parse_integer<unsigned>(task_index != nullptr ? task_index : "").value_or(0);
}

std::vector<pid_t> SlurmLauncher::list_local_processes(const JobStep& step) const {
  return find_task_processes(step);
}

std::string SlurmLauncher::get_local_node_name() const {
  return slurm::get_local_node_name();
}

}  // namespace hangtrap::harness::slurm
