#pragma once

#include <string>
#include <string_view>

namespace hangtrap::analysis {

/// Keeps the known compiler flags in `options`, replaces each -D with -DD1=1, -DD2=1 and so on, and drops the
/// rest.
std::string redact_build_options(std::string_view options);

}  // namespace hangtrap::analysis
