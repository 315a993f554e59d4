#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "capture/process/waits/file_locks.hpp"

namespace hangtrap::capture {

/// The open files of a set of processes. Reading /proc blocks while one of them is stuck in exec.
class DescriptorTable {
 public:
  struct OpenFile {
    pid_t pid = 0;
    int descriptor = 0;
    bool is_readable = false;
    bool is_writable = false;
  };

  /// `live_thread` is a thread of `pid` through which /proc shows its files.
  void add_process(pid_t pid, pid_t live_thread);

  /// Returns the link target, such as "pipe:[123]"; empty if the descriptor is not open.
  std::string get_target(pid_t pid, int descriptor) const;
  std::vector<OpenFile> find_open_files(const std::string& target) const;
  std::vector<FileLock> read_held_locks(const OpenFile& file) const;
  /// The processes that have more descriptors than were read.
  const std::vector<pid_t>& get_truncated_processes() const { return truncated_processes_; }

 private:
  std::vector<pid_t> truncated_processes_;
  std::map<pid_t, pid_t> live_threads_;
  std::map<std::pair<pid_t, int>, std::string> targets_;
  std::map<std::string, std::vector<OpenFile>> files_by_target_;
};

/// Returns the target of the other end of a connected Unix socket, given its own, as in "socket:[123]".
std::optional<std::string> find_unix_socket_peer(const std::string& target);

}  // namespace hangtrap::capture
