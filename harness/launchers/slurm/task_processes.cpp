#include "harness/launchers/slurm/task_processes.hpp"

#include <set>

#include "capture/process/capture_target.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::harness::slurm {
namespace {

enum class StepMembership { member, capture_helper, unrelated, unknown };

/// Uses the environment of `process`, because Slurm's own list of a job's processes requires root.
StepMembership read_step_membership(pid_t process, const JobStep& step) {
  const auto text = os::read_file(os::make_proc_path(process, "environ"));
  if (!text)
    return os::is_permission_error(text.error()) ? StepMembership::unrelated : StepMembership::unknown;
  if (text->empty()) return StepMembership::unknown;
  const std::vector<std::string> environment = os::split_at_nul(*text);
  if (os::find_variable(environment, node_capture_variable)) return StepMembership::capture_helper;
  const bool is_member =
      os::matches_current_environment(environment, "SLURM_JOB_ID") &&
      os::matches_current_environment(environment, "SLURMD_NODENAME") &&
      (step.step.empty() || os::find_variable(environment, "SLURM_STEP_ID").value_or("batch") == step.step);
  return is_member ? StepMembership::member : StepMembership::unrelated;
}

/// The environment of a task that is blocked in a driver can be unreadable. The process title of its parent,
/// slurmstepd, also names the step.
bool is_child_of_step_daemon(pid_t process, const JobStep& step) {
  const pid_t parent = os::read_stat(process).value_or(os::TaskStat{}).parent;
  if (os::read_stat(parent).value_or(os::TaskStat{}).name != "slurmstepd") return false;
  const auto title = os::read_file(os::make_proc_path(parent, "cmdline"));
  return title &&
         title->find('[' + step.job + '.' + (step.step.empty() ? "" : step.step + ']')) != std::string::npos;
}

}  // namespace

std::vector<pid_t> find_task_processes(const JobStep& step) {
  const std::vector<int> pids = os::list_numeric_entries("/proc");
  const auto memberships = os::map_with_timeout(
      pids.size(), {1s, 4, 256}, [=](size_t index) { return read_step_membership(pids[index], step); });
  const auto is_task_by_parent = os::map_with_timeout(pids.size(), {1s, 4, 256}, [=](size_t index) {
    return memberships[index].value_or(StepMembership::unknown) == StepMembership::unknown &&
           is_child_of_step_daemon(pids[index], step);
  });
  std::set<pid_t> processes;
  for (size_t index = 0; index < pids.size(); ++index) {
    if ((memberships[index] != StepMembership::member && !is_task_by_parent[index].value_or(false)) ||
        !processes.insert(pids[index]).second)
      continue;
    for (const pid_t descendant : capture::list_descendants_with_timeout(pids[index]))
      processes.insert(descendant);
  }
  for (size_t index = 0; index < pids.size(); ++index) {
    if (memberships[index] == StepMembership::capture_helper) processes.erase(pids[index]);
  }
  return {processes.begin(), processes.end()};
}

}  // namespace hangtrap::harness::slurm
