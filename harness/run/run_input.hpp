#pragma once

#include <string>

#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// Opens a run's standard input, with a timeout. Returns invalid_argument if `path` is not a regular file. An
/// empty `path` means /dev/null.
os::Result<os::FileDescriptor> open_run_input(const std::string& path);

}  // namespace hangtrap::harness
