#include "harness/supervisor/descendant_processes.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "os/concurrency/abandonable_work.hpp"
#include "os/process/process_tree.hpp"

namespace hangtrap::harness {
namespace {

constexpr Duration kill_timeout = 2s;
/// Freeing hundreds of gigabytes of memory is slow.
constexpr Duration exit_timeout = 30s;
/// A signal sent to all processes of a job has reached each of them after this time.
constexpr Duration broadcast_duration = 100ms;
constexpr size_t max_process_name_count = 32;

struct DescendantProcess {
  pid_t pid;
  os::TaskStat stat;
};

std::vector<DescendantProcess> list_live_descendants() {
  const auto descendant_pids = os::run_with_timeout(2s, [] { return os::list_descendants(::getpid()); });
  // A fork storm can exhaust the thread limit. Then list only the children: as they exit, their children are
  // reparented to this process.
  const std::vector<pid_t> ids = descendant_pids ? *descendant_pids : os::list_children(::getpid());
  const auto stats = os::map_with_timeout(
      ids.size(), {500ms}, [ids](size_t index) { return os::read_stat(os::find_live_thread(ids[index])); });
  std::vector<DescendantProcess> processes;
  for (size_t index = 0; index < ids.size(); ++index) {
    // A read that times out means a live process that is blocked in exec.
    if (const auto stat = stats[index].value_or(os::TaskStat{})) processes.push_back({ids[index], *stat});
  }
  return processes;
}

}  // namespace

DescendantProcesses::DescendantProcesses(pid_t process_group)
    : signals_{SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2}, process_group_(process_group) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

StartResponse DescendantProcesses::start_process(const StartRequest& request, int input, int output) {
  const auto child = os::spawn(
      request.command, {{input, output, output}, !request.may_be_kept, request.may_be_kept, process_group_});
  received_signals_.clear();
  pending_exit_.reset();
  root_pid_ = child ? *child : 0;
  return {root_pid_, child ? 0 : child.error().value()};
}

bool DescendantProcesses::has_children() {
  // The supervisor also receives a batch system's SIGTERM. It must survive, because hangtrap needs it to
  // handle the signal.
  while (const auto signal = signals_.take_signal()) received_signals_.insert(*signal);
  for (int status = 0;;) {
    const pid_t child = ::waitpid(-1, &status, WNOHANG | __WALL);
    if (child <= 0) return child == 0;
    if (child == root_pid_ && !WIFSTOPPED(status))
      pending_exit_ = ExitNotification{std::exchange(root_pid_, 0), status};
  }
}

std::optional<ExitNotification> DescendantProcesses::reap_exit() {
  const bool has_remaining_processes = has_children();
  if (pending_exit_) pending_exit_->has_remaining_processes = has_remaining_processes;
  return std::exchange(pending_exit_, {});
}

void DescendantProcesses::forward_signal(int signal) {
  std::this_thread::sleep_for(broadcast_duration);
  has_children();
  if (received_signals_.erase(signal) != 0) return;
  if (signal != SIGTERM) {
    if (root_pid_ != 0) ::kill(root_pid_, signal);
    return;
  }
  for (const DescendantProcess& process : list_live_descendants()) {
    ::kill(process.pid, SIGTERM);
    ::kill(process.pid, SIGCONT);
  }
}

bool DescendantProcesses::wait_for_all_exits(Deadline deadline) {
  while (has_children()) {
    if (Clock::now() >= deadline || !os::wait_for_event(signals_.get_descriptor(), POLLIN, deadline))
      return false;
  }
  return true;
}

TerminateResponse DescendantProcesses::terminate_all(const TerminateRequest& request) {
  TerminateResponse response;
  if (!wait_for_all_exits(make_deadline(request.exit_timeout))) {
    for (const DescendantProcess& process : list_live_descendants()) {
      if (response.terminated_names.size() < max_process_name_count)
        response.terminated_names.push_back(process.stat.name);
      ::kill(process.pid, SIGTERM);
      ::kill(process.pid, SIGCONT);
    }
  }
  const bool have_all_exited = wait_for_all_exits(make_deadline(request.sigterm_timeout));
  for (const Clock::time_point start = Clock::now(); !have_all_exited;) {
    // Killing the whole process group at once is faster than a fork storm.
    ::kill(-process_group_, SIGKILL);
    if (root_pid_ != 0) ::kill(-root_pid_, SIGKILL);
    const std::vector<DescendantProcess> processes = list_live_descendants();
    for (const DescendantProcess& process : processes) ::kill(process.pid, SIGKILL);
    if (wait_for_all_exits(make_deadline(20ms))) break;
    const bool exiting = std::ranges::any_of(processes, [](const DescendantProcess& candidate) {
      return candidate.stat.exiting && candidate.stat.state == 'R';
    });
    if (get_time_since(start) < (exiting ? exit_timeout : kill_timeout)) continue;
    for (const DescendantProcess& process : list_live_descendants())
      response.survivors.push_back(process.pid);
    break;
  }
  root_pid_ = 0;
  pending_exit_.reset();
  return response;
}

}  // namespace hangtrap::harness
