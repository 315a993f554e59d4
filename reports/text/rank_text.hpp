#pragma once

#include "evidence/snapshot.hpp"
#include "reports/text/text_writer.hpp"

// Formats the ranks and nodes of a parallel job. Each `snapshot` must have a diagnosis.
namespace hangtrap::reports {

/// "rank 3", "ranks 0-2,4-7".
std::string format_rank_set(const std::vector<uint32_t>& ranks);

/// "ranks 0-2,4-7 wait in MPI_Allreduce; rank 3 is in clFinish". Empty if `snapshot` is not of a parallel
/// job.
std::string describe_ranks(const Snapshot& snapshot);

/// Writes the stacks of all ranks as one call tree, annotated with rank sets.
void write_rank_tree(TextWriter& writer, const Snapshot& snapshot);

/// Writes one line for each of up to `max_node_count` nodes, those with a capture error first.
void write_nodes(TextWriter& writer, const Snapshot& snapshot, size_t max_node_count);

}  // namespace hangtrap::reports
