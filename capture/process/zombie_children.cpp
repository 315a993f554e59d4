#include "capture/process/zombie_children.hpp"

#include <sys/wait.h>

#include <set>

#include "os/concurrency/abandonable_work.hpp"
#include "os/process/process_tree.hpp"
#include "os/process/signals.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_zombie_count = 128;

std::optional<DeadChild> read_signaled_zombie(pid_t pid) {
  const std::string text = os::read_proc_entry(pid, "stat");
  const auto stat = os::parse_stat(text);
  const int status = parse_exit_status(text).value_or(0);
  // The leader is also a zombie while other threads of its process run.
  if (!stat || !stat->is_dead() || !WIFSIGNALED(status) || WTERMSIG(status) == SIGPIPE ||
      os::find_live_thread(pid) != 0)
    return std::nullopt;
  return DeadChild{pid, stat->parent, SystemText(os::get_signal_name(WTERMSIG(status)))};
}

}  // namespace

std::optional<int> parse_exit_status(std::string_view stat_text) {
  constexpr int state_field = 3;  // numbered as in proc(5)
  constexpr int exit_code_field = 52;
  const size_t name_end = stat_text.rfind(") ");
  if (name_end == std::string_view::npos) return std::nullopt;
  std::string_view fields = os::trim_whitespace(stat_text.substr(name_end + 2));
  for (int field = state_field; field < exit_code_field; ++field) os::take_until(fields, ' ');
  return os::parse_integer<int>(os::take_until(fields, ' '));
}

std::optional<std::vector<DeadChild>> find_zombie_children(const CaptureTarget& target,
                                                           const std::vector<Process>& parents) {
  std::set<pid_t> parent_pids;
  for (const Process& parent : parents) parent_pids.insert(parent.pid);
  const auto read_zombies = [parent_pids, pids = target.list_processes()] {
    std::vector<DeadChild> children;
    for (const pid_t pid : pids) {
      const auto child = children.size() < max_zombie_count ? read_signaled_zombie(pid) : std::nullopt;
      if (child && parent_pids.contains(child->parent)) children.push_back(*child);
    }
    return children;
  };
  return os::run_with_timeout(2s, read_zombies);
}

}  // namespace hangtrap::capture
