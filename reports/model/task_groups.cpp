#include "reports/model/task_groups.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

namespace hangtrap::reports {
namespace {

std::string format_task_names(const TaskGroup& tasks) {
  constexpr size_t max_name_count = 4;
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(tasks.size(), max_name_count); ++index)
    names.push_back('"' + tasks[index]->name + '"');
  return fmt::format("{}{}", fmt::join(names, ", "), tasks.size() > names.size() ? ", ..." : "");
}

}  // namespace

std::vector<TaskGroup> group_tasks(const Process& process, const std::vector<ThreadGroup>& threads) {
  if (process.tasks.empty()) return {};
  std::set<pid_t> selected_tids{0};
  for (const ThreadGroup& group : threads) {
    for (const Thread* thread : group) selected_tids.insert(thread->tid);
  }
  std::map<std::pair<pid_t, std::vector<uint32_t>>, TaskGroup> groups_by_stack;
  for (const AsyncTask& task : process.tasks) {
    if (selected_tids.contains(task.tid)) groups_by_stack[{task.tid, task.stack}].push_back(&task);
  }
  std::vector<TaskGroup> groups;
  groups.reserve(groups_by_stack.size());
  for (auto& entry : groups_by_stack) groups.push_back(std::move(entry.second));
  std::ranges::stable_sort(groups, {}, &TaskGroup::size);
  return groups;
}

std::string format_title(const Process& process, const TaskGroup& group) {
  std::set<const AsyncTask*> awaited_tasks;
  for (const AsyncTask* task : group) {
    for (const uint32_t index : task->awaited_tasks) awaited_tasks.insert(&process.tasks[index]);
  }
  std::string title = group.size() == 1 ? "asyncio task " : fmt::format("{} asyncio tasks ", group.size());
  title += format_task_names(group);
  if (group.front()->tid != 0) title += fmt::format(" on thread {}", group.front()->tid);
  if (!awaited_tasks.empty())
    title += ": awaiting " + format_task_names({awaited_tasks.begin(), awaited_tasks.end()});
  return title;
}

}  // namespace hangtrap::reports
