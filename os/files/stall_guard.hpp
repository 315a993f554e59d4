#pragma once

#include <string>
#include <thread>

namespace hangtrap::os {

/// Bounds file operations that cannot be moved to an abandonable thread and that can take arbitrarily long
/// while making progress. If the creating thread uses no CPU time for 15 s while the guard exists, the
/// process reports that the file system of `path` is not responding, and exits with status 2. Do not use it
/// while a run is active.
class StallGuard {
 public:
  explicit StallGuard(const std::string& path);

 private:
  std::jthread thread_;
};

}  // namespace hangtrap::os
