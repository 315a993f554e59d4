#include "analysis/diagnosis/wait_graph/task_path.hpp"

#include <map>
#include <set>

#include "analysis/diagnosis/root_cause_ranking.hpp"

namespace hangtrap::analysis {
namespace {

bool is_in_asyncio_sleep(const Stack& stack) {
  return !stack.empty() && stack.front().frame->function == "sleep" &&
         stack.front().frame->file.ends_with("asyncio/tasks.py");
}

/// Returns the task that run_until_complete waits for. It is the first one that was created, and is named
/// accordingly unless an earlier loop has run.
std::optional<uint32_t> find_main_task(const Process& process, pid_t tid) {
  std::set<uint32_t> awaited_tasks;
  for (const AsyncTask& task : process.tasks)
    awaited_tasks.insert(task.awaited_tasks.begin(), task.awaited_tasks.end());
  std::vector<uint32_t> loop_tasks;
  for (uint32_t index = 0; index < process.tasks.size(); ++index) {
    if (process.tasks[index].tid == tid || process.tasks[index].tid == 0) loop_tasks.push_back(index);
  }
  if (loop_tasks.empty()) return std::nullopt;
  return std::ranges::min(loop_tasks, {}, [&](uint32_t index) {
    const std::string_view name = process.tasks[index].name;
    return std::tuple(!name.starts_with("Task-"), awaited_tasks.contains(index) && name != "Task-1",
                      name.size(), name);
  });
}

}  // namespace

std::vector<ClassifiedTask> find_task_path(const Process& process, pid_t tid, const Rules& rules) {
  const std::optional<uint32_t> main_task = find_main_task(process, tid);
  if (!main_task) return {};
  const Stack frames = classify_frames(process, rules);
  const auto classify_task = [&](uint32_t index) {
    ClassifiedTask classified{&process.tasks[index]};
    for (const uint32_t frame : classified.task->stack) classified.stack.push_back(frames[frame]);
    return classified;
  };

  std::vector order{*main_task};
  std::map<uint32_t, uint32_t> parents{{*main_task, *main_task}};
  std::set<uint32_t> inner_tasks;
  for (size_t index = 0; index < order.size(); ++index) {
    for (const uint32_t awaited : process.tasks[order[index]].awaited_tasks) {
      if (!parents.try_emplace(awaited, order[index]).second) continue;
      order.push_back(awaited);
      inner_tasks.insert(order[index]);
    }
  }
  const uint32_t blocking_task = std::ranges::max(order, {}, [&](uint32_t index) {
    const Stack stack = classify_task(index).stack;
    return std::tuple(has_program_frame(stack), !inner_tasks.contains(index), !is_in_asyncio_sleep(stack));
  });

  std::vector path{classify_task(blocking_task)};
  if (!has_program_frame(path.front().stack)) return {};
  for (uint32_t index = blocking_task; index != *main_task;)
    path.push_back(classify_task(index = parents.at(index)));
  std::ranges::reverse(path);
  return path;
}

}  // namespace hangtrap::analysis
