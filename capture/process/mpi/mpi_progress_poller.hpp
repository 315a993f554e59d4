#pragma once

#include <atomic>
#include <map>

#include "capture/process/mpi/mpi_recorder_access.hpp"

namespace hangtrap::capture {

/// Reads the number of completed MPI calls from the processes that have loaded the MPI recorder.
class MpiProgressPoller {
 public:
  explicit MpiProgressPoller(symbolizer::Symbolizer& symbolizer) : symbolizer_(symbolizer) {}

  bool needs_state_lookup(pid_t process) const;
  /// `captured` must include the process's memory map.
  void locate_state(const CapturedProcess& captured);
  /// Has a timeout. Returns no calls while an earlier read is still blocked.
  watchdog::CallProgress read_progress(const std::vector<pid_t>& processes);

 private:
  symbolizer::Symbolizer& symbolizer_;
  std::map<pid_t, MpiStateLocation> locations_;
  /// The lookup is retried, because a process may not have loaded its libraries yet.
  std::map<pid_t, int> attempt_counts_;
  std::shared_ptr<std::atomic<bool>> is_reading_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace hangtrap::capture
