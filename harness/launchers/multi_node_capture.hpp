#pragma once

#include "evidence/output_directory.hpp"
#include "harness/launchers/node_capture.hpp"

// Captures all nodes of a job and merges their snapshots. The launcher starts a helper on each node, and the
// results come back through the shared file system or over the launcher's connection.
namespace hangtrap::harness {

struct NodeCaptures {
  std::vector<NodeSummary> nodes;
  /// The launcher's error message for the first node that failed.
  std::string first_error;
  /// The new value of JobStep::owned_processes.
  std::map<std::string, std::set<ProcessId>> owned_processes;
};

/// Captures the nodes of `steps` in parallel, each into a numbered directory below `subdirectory`. Only the
/// latest capture of each node is kept there.
NodeCaptures capture_nodes(const Launcher& launcher, const std::vector<JobStep>& steps,
                           const OutputDirectory& output_directory, const std::string& subdirectory,
                           const CaptureOptions& options, const analysis::Limits& limits);

/// Loads the node summaries of `directory_count` numbered directories below `subdirectory`, skipping those
/// that have none.
std::vector<NodeSummary> load_node_summaries(const OutputDirectory& output_directory,
                                             const std::string& subdirectory, size_t first_directory_number,
                                             size_t directory_count);

/// `local_snapshot` is used for a node that has no directory. Throws if the capture failed on every node.
Snapshot merge_node_captures(NodeCaptures captures, const OutputDirectory& output_directory,
                             const analysis::Rules& rules, const Snapshot* local_snapshot = nullptr);

}  // namespace hangtrap::harness
