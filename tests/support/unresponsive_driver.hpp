#pragma once

#include "os/process/procfs.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {

/// A FUSE file whose reads and ioctls block until `server` exits.
struct UnresponsiveDriver {
  UnresponsiveDriver() {
    std::filesystem::create_directory("mount");
    server.emplace(StringList{"stuck_fs", "mount"});
    if (server->wait_for_output("ready").read_stdout().find("cannot") != std::string::npos)
      skip_test("FUSE needs root and /dev/fuse");
    device =
        os::make_proc_path(server->get_pid(), "root") + std::filesystem::absolute("mount/device").string();
  }

  std::optional<ChildProcess> server;
  std::string device;
};

}  // namespace hangtrap::test
