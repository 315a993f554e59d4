#include "os/process/process_tree.hpp"

#include <map>
#include <set>

#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::os {
namespace {

std::map<pid_t, std::vector<pid_t>> scan_children_by_parent() {
  std::map<pid_t, std::vector<pid_t>> children;
  for (const pid_t process : list_numeric_entries("/proc")) {
    if (const auto stat = read_stat(process)) children[stat->parent].push_back(process);
  }
  return children;
}

}  // namespace

std::vector<pid_t> list_children(pid_t parent) {
  std::vector<pid_t> children;
  for (const pid_t thread : list_numeric_entries(make_proc_path(parent, "task"))) {
    const auto text = read_file(make_proc_path(parent, "task/" + std::to_string(thread) + "/children"));
    for (std::string_view rest = text ? *text : std::string_view(); !rest.empty();) {
      if (const auto child = parse_integer<pid_t>(take_until(rest, ' '))) children.push_back(*child);
    }
  }
  return children;
}

std::vector<pid_t> list_descendants(pid_t root) {
  // Kernels without CONFIG_PROC_CHILDREN need a pass over all processes.
  static const bool kernel_lists_children = ::access("/proc/thread-self/children", F_OK) == 0;
  std::map<pid_t, std::vector<pid_t>> scanned;
  if (!kernel_lists_children) scanned = scan_children_by_parent();

  std::vector<pid_t> tree{root};
  std::set<pid_t> seen{root};
  for (size_t next = 0; next < tree.size(); ++next) {
    for (const pid_t child : kernel_lists_children ? list_children(tree[next]) : scanned[tree[next]]) {
      if (seen.insert(child).second) tree.push_back(child);
    }
  }
  tree.erase(tree.begin());
  return tree;
}

bool is_descendant(pid_t process, pid_t ancestor) {
  for (auto stat = read_stat(process); stat; stat = read_stat(stat->parent)) {
    if (stat->parent == ancestor) return true;
  }
  return false;
}

pid_t find_live_thread(pid_t process) {
  const auto leader = read_stat(process);
  if (!leader) return 0;
  if (!leader->is_dead() && !leader->exiting) return process;
  pid_t exiting = 0;
  for (const pid_t thread : list_numeric_entries(make_proc_path(process, "task"))) {
    const auto stat = read_stat(thread);
    if (!stat || stat->is_dead()) continue;
    if (!stat->exiting) return thread;
    exiting = thread;
  }
  return exiting;
}

}  // namespace hangtrap::os
