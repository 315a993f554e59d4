#pragma once

#include <string>
#include <vector>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::harness {

/// How to take a snapshot, on this node or on a remote one.
struct CaptureOptions {
  Duration sampling_window{};
  std::string sysroot;
  /// Passed to remote nodes, which load the rules themselves.
  std::vector<std::string> rule_files;
  bool use_debuginfod = false;
  /// The value of --hosts. If empty, the nodes are those that the job names.
  std::vector<std::string> hosts;
};

}  // namespace hangtrap::harness
