#pragma once

#include <random>
#include <string>

namespace hangtrap::fuzz {

/// Returns `bytes` with a few random mutations. Many preserve text or JSON syntax, so that they reach the
/// code behind the syntax check.
std::string mutate_input(std::string bytes, std::mt19937& random);

}  // namespace hangtrap::fuzz
