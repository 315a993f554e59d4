#pragma once

#include "reports/model/thread_groups.hpp"
#include "reports/text/text_writer.hpp"

namespace hangtrap::reports {

/// Writes each group of threads with identical stacks once. With a diagnosis, the most relevant threads come
/// first.
void write_stacks(TextWriter& writer, const Snapshot& snapshot, ThreadSelection thread_selection,
                  FrameSelection frame_selection = FrameSelection::fold_interpreter);

/// Writes every thread in the format of gdb's "thread apply all bt". `snapshot` must have a diagnosis.
void write_stacks_as_gdb(TextWriter& writer, const Snapshot& snapshot);

void write_missing_evidence(TextWriter& writer, const std::vector<MissingEvidence>& missing_evidence);

/// Writes each process's modules with their build ids, its open GPU device files and its GPU variables.
void write_libraries(TextWriter& writer, const Snapshot& snapshot);

}  // namespace hangtrap::reports
