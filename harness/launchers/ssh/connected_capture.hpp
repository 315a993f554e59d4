#pragma once

#include "harness/launchers/multi_node_capture.hpp"

namespace hangtrap::harness::ssh {

/// Captures each of `step.nodes` through a connection of its own, and stores what it sends in a numbered
/// directory below `subdirectory`, starting at `first_directory_number`. Omits a node without processes of
/// the job, and a second name of the same machine.
NodeCaptures capture_connected_nodes(const JobStep& step, const OutputDirectory& output_directory,
                                     const std::string& subdirectory, size_t first_directory_number,
                                     const CaptureOptions& options, const analysis::Limits& limits);

}  // namespace hangtrap::harness::ssh
