#include "harness/launchers/ssh/selected_processes.hpp"

#include <fmt/format.h>

#include <csignal>
#include <map>
#include <thread>

#include "analysis/regex.hpp"
#include "harness/launchers/launcher.hpp"
#include "harness/launchers/ssh/job_selectors.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "os/process/environment.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/procfs.hpp"

namespace hangtrap::harness::ssh {
namespace {

/// A request's start time is late by the time that its connection took.
constexpr Duration start_time_tolerance = 2min;
constexpr Duration exit_poll_interval = 100ms;

using ProcessStats = std::map<pid_t, os::TaskStat>;

/// Omits processes that have no live thread.
ProcessStats read_live_process_stats() {
  const std::vector<int> pids = os::list_numeric_entries("/proc");
  const auto stats = os::map_with_timeout(pids.size(), {1s, 4, 256}, [pids](size_t index) {
    return os::find_live_thread(pids[index]) != 0 ? os::read_stat(pids[index]) : std::nullopt;
  });
  ProcessStats live_stats;
  for (size_t index = 0; index < pids.size(); ++index) {
    if (const auto stat = stats[index].value_or(std::nullopt)) live_stats.emplace(pids[index], *stat);
  }
  return live_stats;
}

/// Returns true if `pid` or one of its ancestors is in `roots`.
bool is_in_subtree(pid_t pid, const std::set<pid_t>& roots, const ProcessStats& stats) {
  // The stats were not read atomically, so their parent links can form a cycle.
  for (size_t depth = 0; depth <= stats.size() && stats.contains(pid); ++depth, pid = stats.at(pid).parent) {
    if (roots.contains(pid)) return true;
  }
  return false;
}

std::vector<const LocalProcess*> find_matching_processes(const ProcessSelector& selector,
                                                         const std::vector<LocalProcess>& processes) {
  if (selector.variable_patterns.empty() && selector.command_pattern.empty()) return {};
  const std::vector<analysis::Regex> variable_patterns(selector.variable_patterns.begin(),
                                                       selector.variable_patterns.end());
  const analysis::Regex command_pattern(selector.command_pattern.empty() ? "(?s).*"
                                                                         : selector.command_pattern);
  std::vector<const LocalProcess*> matches;
  for (const LocalProcess& process : processes) {
    const auto has_variable = [&](const analysis::Regex& pattern) {
      return std::ranges::any_of(process.command.environment,
                                 [&](const std::string& entry) { return pattern.matches_fully(entry); });
    };
    if (std::ranges::all_of(variable_patterns, has_variable) &&
        command_pattern.matches_fully(fmt::format("{}", fmt::join(process.command.arguments, " "))))
      matches.push_back(&process);
  }
  return matches;
}

/// Containers on one machine can be nodes, and see each other's processes. A container can also hold all of a
/// node's ranks, so a process with another host name is kept unless this node has ranks or runs the launcher.
void remove_other_nodes_processes(std::set<pid_t>& roots, bool has_launcher) {
  const auto read_namespace = [](pid_t pid) {
    const auto link =
        os::run_with_timeout(1s, [pid] { return os::read_link(os::make_proc_path(pid, "ns/uts")); });
    return link && *link ? **link : "";
  };
  const std::string own_namespace = read_namespace(::getpid());
  std::set<pid_t> own_roots;
  for (const pid_t pid : roots) {
    if (const std::string name = read_namespace(pid); name.empty() || name == own_namespace)
      own_roots.insert(pid);
  }
  if (has_launcher || !own_roots.empty()) roots = std::move(own_roots);
}

}  // namespace

SelectedProcesses select_processes(const ProcessSelection& selection) {
  const ProcessStats stats = read_live_process_stats();
  std::vector<pid_t> pids;
  pids.reserve(stats.size());
  for (const auto& entry : stats) pids.push_back(entry.first);
  const std::vector<LocalProcess> processes = read_local_processes(pids);

  std::set<pid_t> shared_roots;
  std::set<pid_t> owned_roots;
  std::set<pid_t> outdated_roots;
  for (const ProcessSelector& selector : selection.selectors) {
    for (const LocalProcess* process : find_matching_processes(selector, processes)) {
      const bool is_outdated =
          selection.start_time && process->start_time + start_time_tolerance < *selection.start_time;
      (!selector.is_exclusive ? shared_roots
       : is_outdated          ? outdated_roots
                              : owned_roots)
          .insert(process->pid);
    }
  }
  for (std::set<pid_t>* roots : {&shared_roots, &owned_roots})
    remove_other_nodes_processes(*roots, !selection.excluded_processes.empty());
  std::set<pid_t> helper_roots{::getpid()};
  for (const LocalProcess& process : processes) {
    if (os::find_variable(process.command.environment, node_capture_variable))
      helper_roots.insert(process.pid);
  }
  const std::set<pid_t> excluded(selection.excluded_processes.begin(), selection.excluded_processes.end());
  SelectedProcesses selected;
  for (const auto& [pid, stat] : stats) {
    if (excluded.contains(pid) || is_in_subtree(pid, helper_roots, stats)) continue;
    const bool is_owned =
        is_in_subtree(pid, owned_roots, stats) && !is_in_subtree(pid, outdated_roots, stats);
    if (is_owned) selected.owned_processes.insert({pid, stat.start_ticks});
    if (is_owned || is_in_subtree(pid, shared_roots, stats)) selected.pids.push_back(pid);
  }
  return selected;
}

bool terminate_selected_processes(const ProcessSelection& selection, std::set<ProcessId> known_processes,
                                  Duration grace_period, Deadline deadline) {
  std::set<ProcessId> signaled_processes;
  for (const Deadline kill_time = make_deadline(grace_period);;
       std::this_thread::sleep_for(exit_poll_interval)) {
    // A process stays known after its selected parent has exited, or its environment has become unreadable.
    known_processes.merge(select_processes(selection).owned_processes);
    const ProcessStats stats = read_live_process_stats();
    std::erase_if(known_processes, [&](const ProcessId& process) {
      return !stats.contains(process.pid) || stats.at(process.pid).start_ticks != process.start_ticks;
    });
    if (known_processes.empty()) return true;
    for (const ProcessId& process : known_processes) {
      if (Clock::now() >= kill_time) {
        ::kill(process.pid, SIGKILL);
      } else if (signaled_processes.insert(process).second) {
        ::kill(process.pid, SIGTERM);
        ::kill(process.pid, SIGCONT);
      }
    }
    if (Clock::now() >= deadline) return false;
  }
}

}  // namespace hangtrap::harness::ssh
