#pragma once

#include "evidence/snapshot.hpp"

namespace hangtrap::reports {

/// Returns "Command of process 12: sleep 100" for each root-cause process whose command line is not that of
/// the snapshot's first process. `snapshot` must have a diagnosis.
std::vector<std::string> describe_child_commands(const Snapshot& snapshot);

}  // namespace hangtrap::reports
