#pragma once

#include "recorder/reader/call_log.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::harness {

/// Adds the queues in `call_log` to `snapshot`, with symbolized launch sites, and removes the recorder's own
/// threads from it. The processes of `snapshot` must still exist.
void add_recorded_queues(Snapshot& snapshot, const recorder::CallLog& call_log,
                         symbolizer::Symbolizer& symbolizer);

}  // namespace hangtrap::harness
