#pragma once

#include "harness/watch/job_front_process.hpp"
#include "harness/watch/watch_context.hpp"

namespace hangtrap::harness {

/// Starts the plan's command and stores its stalls, crashes and outcome, until it exits. Runs in the monitor
/// process. Throws if the command cannot be started; any later error only ends the watching.
void watch_job(const WatchContext& context, JobConnection& connection);

}  // namespace hangtrap::harness
