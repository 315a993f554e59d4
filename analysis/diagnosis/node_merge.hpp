#pragma once

#include <functional>

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"

// Each node produces its own summary, so that merging loads the full snapshots of only a few nodes.
namespace hangtrap::analysis {

/// `snapshot` must have a diagnosis.
NodeSummary summarize_node(const Snapshot& snapshot, const std::string& name);

/// `node` has a capture error.
MissingEvidence describe_failed_node(const NodeSummary& node);

/// `load` returns a node's full snapshot, or throws. The result is diagnosed. Throws if no node has a
/// process.
Snapshot merge_nodes(std::vector<NodeSummary> nodes, const std::function<Snapshot(const NodeSummary&)>& load,
                     const Rules& rules);

}  // namespace hangtrap::analysis
