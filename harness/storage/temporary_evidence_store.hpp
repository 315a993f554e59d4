#pragma once

#include <vector>

#include "evidence/named_file.hpp"

namespace hangtrap::harness {

/// Stores evidence that could not be written to the output directory in a new temporary directory, and
/// returns its path. Tries TMPDIR, /tmp and /dev/shm, each with a timeout. Returns an empty string if all
/// fail.
std::string store_in_temporary_directory(const std::vector<NamedFile>& files);

}  // namespace hangtrap::harness
