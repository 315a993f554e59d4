#pragma once

#include "capture/process/threads/raw_process.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Sets Thread::lock for each futex wait that has none yet: the kind of object, and its owner or the threads
/// that refer to it. `process` must have its stacks, and the threads of `raw` in the same order.
void resolve_futex_waits(Process& process, const RawProcess& raw, const symbolizer::ProcessImage& image,
                         symbolizer::Symbolizer& symbolizer);

}  // namespace hangtrap::capture
