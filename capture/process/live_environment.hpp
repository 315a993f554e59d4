#pragma once

#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Reads the current environment from the process's memory, including variables that the program set itself,
/// which /proc does not show. Returns nullopt on timeout, and an empty list if the process has no readable
/// `environ`.
std::optional<std::vector<std::string>> read_live_environment(const symbolizer::ProcessImage& process,
                                                              symbolizer::Symbolizer& symbolizer);

}  // namespace hangtrap::capture
