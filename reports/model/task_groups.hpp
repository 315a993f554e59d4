#pragma once

#include "reports/model/thread_groups.hpp"

// Grouping and titles of asyncio tasks, shared by all output formats.
namespace hangtrap::reports {

/// Tasks with the same stack and thread.
using TaskGroup = std::vector<const AsyncTask*>;

/// Groups the tasks whose event loops run on one of `threads`, or on an unknown thread. The smallest groups
/// come first, because a stuck task usually differs from its peers.
std::vector<TaskGroup> group_tasks(const Process& process, const std::vector<ThreadGroup>& threads);

std::string format_title(const Process& process, const TaskGroup& group);

}  // namespace hangtrap::reports
