#pragma once

#include <string>

namespace hangtrap {

/// A file of a bundle or a reproducer, before it is written.
struct NamedFile {
  std::string name;
  std::string content;
  bool is_executable = false;
};

}  // namespace hangtrap
