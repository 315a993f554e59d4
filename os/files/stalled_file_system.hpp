#pragma once

#include <system_error>

namespace hangtrap::os {

/// Compares equal to std::errc::timed_out, whose standard message refers to a connection.
std::error_code make_stalled_file_system_error();

}  // namespace hangtrap::os
