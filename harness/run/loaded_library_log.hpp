#pragma once

#include <string>
#include <vector>

#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// The shared memory in which a run's processes log their libraries.
class LoadedLibraryLog {
 public:
  /// A process uses `name` to verify that the path refers to this file.
  explicit LoadedLibraryLog(const std::string& name);

  int get_descriptor() const { return file_.get(); }
  std::string get_path() const;
  /// Returns the paths that were logged since the last call.
  std::vector<std::string> take_paths();

 private:
  os::FileDescriptor file_;
};

}  // namespace hangtrap::harness
