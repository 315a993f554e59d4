#pragma once

#include <string>
#include <string_view>

#include "os/files/file_io.hpp"

// JSON serialization of the top-level evidence types, which are written to a file or a pipe.
namespace hangtrap {

template <class T>
std::string to_json_line(const T& value);

/// Throws if the text is damaged or in a newer format.
template <class T>
T from_json_text(std::string_view text);

/// Reads a file of up to 1 GiB. The message of any exception includes `path`.
template <class T>
T load_json(const std::string& path) {
  try {
    return from_json_text<T>(os::read_whole_file(path, 1024 * os::MiB));
  } catch (const std::system_error&) {
    throw;
  } catch (const std::exception& error) {
    throw std::runtime_error("cannot read " + path + ": " + error.what());
  }
}

}  // namespace hangtrap
