#pragma once

#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Returns the test that pytest is running, or "". A value that is also in `initial_environment` was
/// inherited and may be out of date, so it is ignored.
std::string find_pytest_test(const std::vector<std::string>& live_environment,
                             const std::vector<std::string>& initial_environment);

/// Returns the name of the test case that Catch2 2 or 3 is running, or "". Requires Catch2's symbols and
/// libstdc++. `frames` are those of all threads of `process`.
std::string read_catch2_test(const symbolizer::ProcessImage& process, const std::vector<Frame>& frames,
                             symbolizer::Symbolizer& symbolizer);

}  // namespace hangtrap::capture
