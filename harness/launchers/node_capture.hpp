#pragma once

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"
#include "harness/attach/capture_options.hpp"
#include "harness/launchers/launcher.hpp"

// The helper that captures one node of a job: `hangtrap attach --job ID --visit N`.
namespace hangtrap::harness {

/// Returns the command that runs the helper on each of `step.nodes`. The helpers write to consecutively
/// numbered subdirectories of `nodes_directory`, starting at `first_directory_number`.
os::Command create_node_capture_command(const Launcher& launcher, const JobStep& step,
                                        const std::string& nodes_directory, size_t first_directory_number,
                                        const CaptureOptions& options);

/// The body of the helper. Stores the snapshot of this node in a new subdirectory of `nodes_directory`, and
/// then the node summary, whose presence marks the capture as complete.
void capture_local_node(const Launcher& launcher, const JobStep& step, const std::string& nodes_directory,
                        size_t first_directory_number, const CaptureOptions& options,
                        const analysis::Rules& rules);

/// A node's only rank is diagnosed as a serial program if its launcher sets no rank count. Adds its group to
/// the diagnosis of `snapshot`, so that it can be compared with the ranks of other nodes.
void add_lone_rank_group(Snapshot& snapshot, const analysis::Rules& rules);

std::string get_node_summary_path(const std::string& node_directory);
/// The file has the two numbers of a watchdog::CallProgress. It exists only if the node's ranks have
/// completed MPI calls.
std::string get_node_progress_path(const std::string& node_directory);

}  // namespace hangtrap::harness
