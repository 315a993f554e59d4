#pragma once

#include <string>
#include <string_view>

// Identifies the parts of a path that are the same on many machines, and so reveal nothing about the user.
namespace hangtrap::analysis {

/// Whether `path` is a directory in which a distribution or a vendor installs its libraries.
bool is_system_directory(std::string_view path);

/// Whether `path` is anywhere below a system or vendor directory.
bool is_public_directory(std::string_view path);

/// Whether `path` is a file of Python's standard library or of a public framework such as PyTorch, wherever
/// that is installed.
bool is_public_python_file(std::string_view path);

/// Returns the end of a directory's path that is public, from its slash on: "/rocm-6.1/lib",
/// "/site-packages/torch/nn", or "".
std::string_view get_public_suffix(std::string_view directory);

}  // namespace hangtrap::analysis
