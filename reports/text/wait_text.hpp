#pragma once

#include "evidence/snapshot.hpp"

// Formats the path through the wait-for graph. The text can contain arbitrary program data.
namespace hangtrap::reports {

/// "mutex state", or "a mutex" if `name` is empty.
std::string format_wait_object(WaitKind kind, const std::string& name);

/// "function (file.c:12)".
std::string format_source_location(const SourceLocation& location);

/// A node of the path, and the edge that leaves it.
struct WaitStep {
  /// "thread 42", "task fetch", "process 7".
  std::string node;
  /// Empty if it is unknown.
  std::string location;
  /// What the node waits for; empty at the end of the path.
  std::string wait;
  bool is_inferred = false;
  bool is_root_cause = false;
};

/// The last step of a cycle repeats an earlier node. Empty if the diagnosis of `snapshot` has no edge.
std::vector<WaitStep> list_wait_steps(const Snapshot& snapshot);

/// Returns the path as a sentence, and a line for each thread that an unknown edge can lead to.
std::vector<std::string> describe_wait_path(const Snapshot& snapshot);

}  // namespace hangtrap::reports
