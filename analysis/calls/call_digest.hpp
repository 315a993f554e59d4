#pragma once

#include "evidence/gpu_calls.hpp"

namespace hangtrap::analysis {

/// Summarizes `recording`. The result contains no kernel argument values.
CallDigest build_call_digest(Recording recording);

}  // namespace hangtrap::analysis
