#pragma once

#include "capture/core/core_process.hpp"
#include "capture/process/capture_target.hpp"

namespace hangtrap::capture {

/// Makes the process and thread ids of `processes` distinct, which they need not be if the cores come from
/// several machines or containers. The original id of a thread stays its `inner_tid`.
void make_ids_unique(std::vector<CoreProcess>& processes);

/// Returns the crash that explains all of `processes`. If watchdog threads have aborted several of them,
/// marks those threads as sleeping and returns `std::nullopt`, so that the hang is diagnosed.
std::optional<Crash> select_crash(std::vector<CoreProcess>& processes);

/// The ids of `processes` must be distinct. Every request gets the whole process.
CaptureTarget make_core_target(const std::vector<CoreProcess>& processes);

}  // namespace hangtrap::capture
