#pragma once

#include "capture/process/threads/raw_process.hpp"
#include "evidence/process.hpp"

namespace hangtrap::capture {

/// Converts `raw` to a Process without symbolizing its stacks. Preserves the order of the threads.
Process parse_raw_process(const RawProcess& raw);

}  // namespace hangtrap::capture
