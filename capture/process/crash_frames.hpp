#pragma once

#include "capture/process/capture_target.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::capture {

/// On a loaded machine the crashed thread may not be waiting in the crash hook yet, and must not be read
/// until it is.
bool is_entering_crash_hook(const Crash& crash, const Snapshot& snapshot);

/// Removes the crash hook's frames from `snapshot`. If a signal handler of the program raised the signal of
/// `reported`, also removes that handler's frames and returns the fault that it handled. The crashed process
/// must still be waiting in the hook. Has a timeout.
Crash locate_original_crash(const CaptureTarget& target, Crash reported, Snapshot& snapshot);

}  // namespace hangtrap::capture
