#pragma once

#include "reports/model/report_data.hpp"
#include "reports/text/stack_text.hpp"

namespace hangtrap::reports {

/// Writes the diagnosis, then the stacks.
void write_snapshot(TextWriter& writer, const Snapshot& snapshot, ThreadSelection thread_selection,
                    FrameSelection frame_selection = FrameSelection::fold_interpreter);

/// Writes the findings and failure rates, with the stuck threads of the most frequent findings.
void write_summary(TextWriter& writer, const ReportData& report_data);

}  // namespace hangtrap::reports
