#pragma once

#include "evidence/output_directory.hpp"
#include "harness/watch/watch_context.hpp"

namespace hangtrap::harness {

/// Creates the output directory of a watched job. If the requested one is in use, appends a number to its
/// name. If it cannot be written or does not respond, says so and creates a temporary directory.
OutputDirectory create_job_directory(const WatchContext& context);

}  // namespace hangtrap::harness
