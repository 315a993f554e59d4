#pragma once

#include <optional>
#include <string>

#include "os/files/file_descriptor.hpp"

namespace hangtrap::harness {

/// Receives the heartbeats of a watched job. Unlike a pipe, a file in memory can still be opened and written
/// after hangtrap has stopped or exited.
class HeartbeatFile {
 public:
  /// If no file can be created, the path is /dev/null.
  HeartbeatFile();

  const std::string& get_path() const { return path_; }
  int get_descriptor() const { return file_.get(); }
  /// Returns the end of the file if it has been written since the last call.
  std::optional<std::string> read_new_heartbeats();
  void remove_file() const;

 private:
  std::string path_ = "/dev/shm/hangtrap-heartbeat-XXXXXX";
  os::FileDescriptor file_;
  /// The modification time and size at the last read.
  std::tuple<time_t, long, off_t> version_;
};

}  // namespace hangtrap::harness
