#pragma once

#include <string_view>
#include <system_error>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::os {

enum class SlowReaderPolicy {
  time_out,
  /// Waits for a slow reader, such as a pager, until SIGINT or SIGTERM is pending. A regular file still times
  /// out.
  wait
};

/// Writes to standard output or standard error, which can be a full pipe or a file on a stalled file system.
/// Returns std::errc::timed_out if writing 1 MiB takes longer than `timeout`; while that write remains
/// blocked, later calls return the same error immediately.
std::error_code write_to_stream(int stream, std::string_view text, Duration timeout,
                                SlowReaderPolicy slow_reader = SlowReaderPolicy::time_out);

}  // namespace hangtrap::os
