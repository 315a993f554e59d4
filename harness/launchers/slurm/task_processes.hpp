#pragma once

#include "harness/launchers/launcher.hpp"

namespace hangtrap::harness::slurm {

/// Scans /proc for the tasks of `step` on this node and their descendants, without node capture helpers. The
/// caller must run inside the same job.
std::vector<pid_t> find_task_processes(const JobStep& step);

}  // namespace hangtrap::harness::slurm
