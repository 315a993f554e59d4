#pragma once

#include <map>

#include "capture/process/capture_target.hpp"
#include "capture/process/mpi/mpi_recorder_access.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::capture {

/// Reads the MPI recorder's state in each process twice, to see which ranks complete calls. Every read has a
/// timeout.
class MpiSampler {
 public:
  /// Counts the completed calls of the processes in the first sample of `snapshot`.
  MpiSampler(const CaptureTarget& target, const Snapshot& snapshot, symbolizer::Symbolizer& symbolizer);

  /// Adds the operations of all ranks to `snapshot`. No thread counts as blocked in a rank that has completed
  /// a call since the constructor's read.
  void add_operations(Snapshot& snapshot) const;

  /// Returns the completed calls of all ranks, as of the constructor's read.
  watchdog::CallProgress get_progress() const { return progress_; }

 private:
  /// Returns false if the process has a recorder that has intercepted no call.
  bool add_process_operations(const Process& process, Snapshot& snapshot) const;

  const CaptureTarget& target_;
  symbolizer::Symbolizer& symbolizer_;
  std::map<pid_t, uint64_t> completed_counts_;
  watchdog::CallProgress progress_;
};

}  // namespace hangtrap::capture
