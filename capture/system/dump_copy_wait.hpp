#pragma once

#include <functional>
#include <string>

namespace hangtrap::capture {

/// Waits while the copy of a driver dump in `output_directory` is growing, because the end of a container or
/// a batch job would terminate it. Returns within 5 s of the last growth, after 5 minutes, or once
/// `is_cancelled` returns true. Calls `on_wait` before it first waits.
void wait_for_dump_copies(const std::string& output_directory, const std::function<bool()>& is_cancelled,
                          const std::function<void()>& on_wait);

}  // namespace hangtrap::capture
