#pragma once

#include <sys/types.h>

#include <vector>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::os {

/// Returns all descendants of `root`, parents first. Takes no lock that a blocked driver call can hold.
std::vector<pid_t> list_descendants(pid_t root);

/// Reads only the /proc files of `parent`. Returns an empty list on a kernel without CONFIG_PROC_CHILDREN.
std::vector<pid_t> list_children(pid_t parent);

bool is_descendant(pid_t process, pid_t ancestor);

/// Returns a thread through which `process` can be read: the leader, unless it is a zombie. Returns 0 if no
/// thread is alive.
pid_t find_live_thread(pid_t process);

}  // namespace hangtrap::os
