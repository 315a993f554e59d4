#pragma once

#include <string_view>

namespace hangtrap::analysis {

inline bool is_python_package_path(std::string_view path) {
  return path.find("-packages/") != std::string_view::npos;
}

inline bool is_python_standard_library_path(std::string_view path) {
  return path.starts_with("<frozen") ||
         (!is_python_package_path(path) && path.find("/lib/python3") != std::string_view::npos);
}

/// Returns true if `path` is neither in the standard library nor in an installed package.
inline bool is_python_script_path(std::string_view path) {
  return !is_python_package_path(path) && !is_python_standard_library_path(path);
}

}  // namespace hangtrap::analysis
