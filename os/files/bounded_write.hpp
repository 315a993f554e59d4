#pragma once

#include <functional>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::os {

/// Calls `write` on a thread that is abandoned after `timeout`, so `write` must own its data. Returns false
/// on timeout, and rethrows an exception from `write`. `should_keep_waiting`, if given, can restart the
/// timeout.
///
/// If no thread can be created, `write` runs on the calling thread and a signal interrupts it instead. That
/// bounds a write to a pipe, FIFO, socket or terminal, but not an uninterruptible wait in a file system.
bool write_with_timeout(Duration timeout, std::function<void()> write,
                        const std::function<bool()>& should_keep_waiting = {});

/// Returns true if the calling thread is inside a `write` that has timed out. A loop that retries must stop.
bool has_write_timed_out();

}  // namespace hangtrap::os
