#pragma once

#include <map>

#include "capture/process/threads/raw_process.hpp"
#include "os/concurrency/deadline.hpp"

namespace hangtrap::capture {

/// Detects the threads of a process that are busy with large reads or writes. /proc shows such a thread only
/// as "running", but a ptrace stop would cause a short read or write, which few programs handle.
class TransferDetector {
 public:
  /// Moves such threads from `to_stop` to `others`. May observe them briefly to decide.
  void exclude_transferring_threads(pid_t process, std::vector<RawThread>& to_stop,
                                    std::vector<RawThread>& others);

  /// A thread whose system call was restarted by a stop also counts as busy.
  void record_restarts(const std::vector<RawThread>& stopped);

 private:
  struct CachedState {
    bool busy = false;
    Deadline expiry_time;
  };
  std::map<pid_t, CachedState> cache_;
};

}  // namespace hangtrap::capture
