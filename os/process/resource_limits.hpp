#pragma once

#include <exception>
#include <string>

namespace hangtrap::os {

/// Under an address space limit (ulimit -v), makes threads reserve far less than glibc's 8 MiB of stack and
/// 64 MiB of heap each. Call it before any thread starts.
void reduce_address_space_use();

/// Returns true if this process is close enough to the address space limit to explain a failed allocation,
/// mapping or thread creation.
bool has_exhausted_address_space();

constexpr const char* address_space_error = "hangtrap has reached the address space limit; raise ulimit -v";

/// Returns `error.what()`, prefixed with address_space_error if the limit explains the error.
std::string describe_error(const std::exception& error);

}  // namespace hangtrap::os
