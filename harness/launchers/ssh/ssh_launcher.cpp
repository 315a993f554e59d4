#include "harness/launchers/ssh/ssh_launcher.hpp"

#include <fmt/format.h>

#include "analysis/regex.hpp"
#include "capture/process/rank_variables.hpp"
#include "evidence/decision_log.hpp"
#include "evidence/quoting.hpp"
#include "harness/launchers/ssh/job_selectors.hpp"
#include "harness/launchers/ssh/node_connection.hpp"
#include "harness/launchers/ssh/selected_processes.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/executable_lookup.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::ssh {
namespace {

/// mpirun has usually forwarded the run's SIGTERM already.
constexpr Duration remote_grace_period = 2s;
/// For a node that sent no snapshot, and is probably down or refuses logins.
constexpr Duration unreached_node_timeout = 10s;
constexpr size_t max_concurrent_termination_count = 64;

/// The options override only what would prompt, or would interfere with the exchange or with other sessions.
const std::vector<std::string> ssh_options{"-T",
                                           "-x",
                                           "-oBatchMode=yes",
                                           "-oClearAllForwardings=yes",
                                           "-oControlMaster=no",
                                           "-oPermitLocalCommand=no",
                                           "-oRemoteCommand=none"};

/// Unlike the command line, a process's name can be read while it is stuck in a driver.
bool has_launcher_name(const std::vector<pid_t>& processes) {
  static const analysis::Regex torchrun_name("pt_elastic|python.*");
  const auto stats = os::map_with_timeout(
      processes.size(), {500ms}, [processes](size_t index) { return os::read_stat(processes[index]); });
  return std::ranges::any_of(stats, [](const auto& stat) {
    const std::string name = stat.value_or(std::nullopt).value_or(os::TaskStat{}).name;
    return classify_launcher_name(name) != LaunchKind::none || torchrun_name.matches_fully(name);
  });
}

/// When a launcher starts one hangtrap on each node, each monitors only its own.
bool is_launched_task() {
  return std::ranges::any_of(capture::list_rank_variables(), [](std::string_view name) {
    // Slurm also sets SLURM_PROCID for a batch script.
    return std::getenv(name == "SLURM_PROCID" ? "SLURM_STEP_ID" : std::string(name).c_str()) != nullptr;
  });
}

bool has_all_ranks(const std::vector<LocalProcess>& processes) {
  std::map<std::pair<size_t, uint32_t>, std::set<uint32_t>> ranks_by_job;
  for (const LocalProcess& process : processes) {
    if (const auto rank = capture::parse_rank_variables(process.command.environment))
      ranks_by_job[{rank->launcher_index, rank->count.value_or(UINT32_MAX)}].insert(rank->rank);
  }
  return !ranks_by_job.empty() && std::ranges::all_of(ranks_by_job, [](const auto& job) {
    return job.second.size() >= job.first.second;
  });
}

/// Returns the hosts that the launchers among `processes` name. Sets the error fields of `started`.
LaunchHosts find_job_hosts(const std::vector<LocalProcess>& processes, StartedSteps& started) {
  LaunchHosts job;
  // mpirun's list is more exact than the batch job's, to which its ssh commands and its torchrun would lead.
  for (const LaunchKind kind : {LaunchKind::mpi, LaunchKind::task_launcher, LaunchKind::batch_shell,
                                LaunchKind::torchrun, LaunchKind::remote_shell}) {
    for (const LocalProcess& process : processes) {
      // attach --job reaches the torchrun commands of a Slurm job.
      if (process.command.get_kind() != kind ||
          (kind == LaunchKind::torchrun && os::find_variable(process.command.environment, "SLURM_JOB_ID")))
        continue;
      try {
        const LaunchHosts launch = find_launch_hosts(process.command);
        job.node_count = std::max(job.node_count, launch.node_count);
        append_new_hosts(job.hosts, launch.hosts);
      } catch (const std::runtime_error& error) {
        log_decision("ssh", "the hosts of process {} are unknown: {}", process.pid, error.what());
        started.has_invalid_node_list = true;
      }
      // Only the batch job's list applies to these, and it is the same for all.
      if (kind != LaunchKind::mpi && !job.hosts.empty()) break;
    }
    if (!job.hosts.empty() || started.has_invalid_node_list) break;
  }
  for (const LocalProcess& process : processes) {
    if (const auto host = find_hydra_proxy_host(process.command)) append_new_hosts(job.hosts, {*host});
  }
  return job;
}

/// hangtrap's own two processes have the variables of the job in which they run.
void exclude_own_processes(ProcessSelection& selection) {
  selection.excluded_processes.push_back(::getpid());
  if (os::read_stat(::getppid()).value_or(os::TaskStat{}).name == "hangtrap")
    selection.excluded_processes.push_back(::getppid());
}

/// Returns the remote ones of `hosts`, and this node if it has selected processes.
std::vector<std::string> list_step_nodes(HostList hosts, const ProcessSelection& selection) {
  const auto local_host = std::ranges::find_if(hosts, is_local_host);
  std::string local_name = local_host != hosts.end() ? *local_host : os::get_host_name();
  std::erase_if(hosts, is_local_host);
  if (!select_processes(selection).pids.empty()) hosts.insert(hosts.begin(), std::move(local_name));
  return hosts;
}

}  // namespace

bool is_current_batch_job(const std::string& id) {
  const std::vector<std::string> environment = os::get_current_environment();
  const auto get_value = [&](const char* name) { return os::find_variable(environment, name).value_or(""); };
  return (get_value("PBS_JOBID") + '.').starts_with(id + '.') || get_value("LSB_JOBID") == id ||
         fmt::format("{}[{}]", get_value("LSB_JOBID"), get_value("LSB_JOBINDEX")) == id;
}

LauncherNames SshLauncher::get_names() const {
  return {.product = "ssh", .step_command = "the launcher"};
}

bool SshLauncher::is_step_command(std::string_view process_name) const {
  return classify_launcher_name(process_name) != LaunchKind::none;
}

JobStep SshLauncher::find_running_step(const std::string& id) const {
  JobStep step{.job = id, .selection = {make_batch_job_selectors(id)}};
  exclude_own_processes(step.selection);
  step.nodes = list_step_nodes(hosts_.empty() ? find_batch_hosts(os::get_current_environment()) : hosts_,
                               step.selection);
  return step;
}

StartedSteps SshLauncher::find_started_steps(const std::vector<pid_t>& processes) const {
  if (hosts_.empty() && (is_launched_task() || !has_launcher_name(processes))) return {};
  const std::vector<LocalProcess> local_processes = read_local_processes(processes);
  const auto is_launcher = [](const LocalProcess& process) {
    return process.command.get_kind() != LaunchKind::none;
  };
  if (hosts_.empty() &&
      (std::ranges::none_of(local_processes, is_launcher) || has_all_ranks(local_processes)))
    return {};
  const auto is_srun = [](const LocalProcess& process) {
    return os::get_file_name(process.command.arguments.front()) == "srun";
  };
  if (std::ranges::any_of(local_processes, is_srun)) return {};
  StartedSteps started;
  const LaunchHosts job = hosts_.empty() ? find_job_hosts(local_processes, started) : LaunchHosts{hosts_};
  JobStep step{.selection = derive_process_selection(local_processes)};
  step.selection.excluded_processes = processes;
  exclude_own_processes(step.selection);
  step.nodes = list_step_nodes(job.hosts, step.selection);
  const auto remote_node_count = static_cast<size_t>(
      std::ranges::count_if(step.nodes, [](const std::string& node) { return !is_local_host(node); }));
  started.has_unlisted_nodes = job.node_count > remote_node_count + 1;
  log_decision("ssh", "the job has {} process selectors, and the nodes: {}", step.selection.selectors.size(),
               fmt::join(step.nodes, ", "));
  if (!step.nodes.empty()) started.steps.push_back(std::move(step));
  return started;
}

bool SshLauncher::terminate_step(const JobStep& step, Duration timeout) const {
  if (std::ranges::none_of(step.selection.selectors, &ProcessSelector::is_exclusive)) return true;
  const auto results = os::map_with_timeout(
      step.nodes.size(), {timeout + 5s, max_concurrent_termination_count, step.nodes.size()},
      [step, timeout](size_t index) {
        const auto known = step.owned_processes.find(step.nodes[index]);
        const bool is_reached = known != step.owned_processes.end();
        const Duration node_timeout = is_reached ? timeout : std::min(timeout, unreached_node_timeout);
        const NodeExchange exchange =
            exchange_with_node({.action = NodeAction::terminate,
                                .node_name = step.nodes[index],
                                .selection = step.selection,
                                .known_processes = is_reached ? known->second : std::set<ProcessId>(),
                                .grace_period = std::min(remote_grace_period, node_timeout / 4),
                                .exit_timeout = node_timeout * 3 / 4},
                               node_timeout);
        if (exchange.response && exchange.response->is_complete) return !exchange.response->has_survivors;
        return !is_reached || known->second.empty();
      });
  return std::ranges::all_of(results,
                             [](const std::optional<bool>& result) { return result.value_or(false); });
}

os::Command SshLauncher::create_helper_command(const JobStep& step,
                                               const std::vector<std::string>& helper_arguments) const {
  const std::string& host = step.nodes.at(0);
  std::vector<std::string> environment = os::get_current_environment();
  os::set_variable(environment, node_capture_variable, "1");
  if (is_local_host(host)) return {helper_arguments.at(0), helper_arguments, environment};
  // A stored plan can have been edited.
  if (!is_valid_host(host)) throw std::runtime_error("'" + host + "' is not a host name");
  const auto executable = os::find_executable("ssh", environment);
  if (!executable) throw std::system_error(executable.error(), "ssh is not found on PATH");
  // BatchMode does not reach the ssh of a ProxyJump, which has no terminal but could open a dialog.
  os::set_variable(environment, "SSH_ASKPASS", "/bin/false");
  os::set_variable(environment, "SSH_ASKPASS_REQUIRE", "never");
  // The login shell, which need not be a POSIX shell, parses only quoted words.
  std::string remote_command = fmt::format(
      R"(exec env {}=1 sh -c 'test -x "$0" && exec "$0" "$@"; exec hangtrap "$@"')", node_capture_variable);
  for (const std::string& argument : helper_arguments) remote_command += ' ' + quote_for_shell(argument);
  std::vector<std::string> arguments{"ssh"};
  arguments.insert(arguments.end(), ssh_options.begin(), ssh_options.end());
  arguments.insert(arguments.end(), {"--", host, remote_command});
  return {*executable, std::move(arguments), std::move(environment)};
}

std::vector<pid_t> SshLauncher::list_local_processes(const JobStep& step) const {
  return select_processes(step.selection).pids;
}

}  // namespace hangtrap::harness::ssh
