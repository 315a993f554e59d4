#pragma once

#include "capture/device/aql/aql_queue_reader.hpp"
#include "capture/process/capture_target.hpp"
#include "evidence/snapshot.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Reads the AQL queues of each process that has loaded ROCr twice, to see which of them advance. Every read
/// has a timeout.
class AqlQueueSampler {
 public:
  /// Finds and reads the queues of the processes in the first sample of `snapshot`.
  AqlQueueSampler(const CaptureTarget& target, const Snapshot& snapshot);

  /// Reads the queues again, and adds them to `snapshot` with their kernel names.
  void add_queues(Snapshot& snapshot, symbolizer::Symbolizer& symbolizer) const;

 private:
  struct ProcessQueues {
    pid_t pid = 0;
    Clock::time_point read_time;
    symbolizer::ProcessImage image;
    std::vector<AqlQueueState> states;
    std::vector<MissingEvidence> missing_evidence;
  };

  /// Searches for the queues unless `addresses` is given.
  ProcessQueues read_process_queues(pid_t pid, std::optional<std::vector<uint64_t>> addresses) const;

  const CaptureTarget& target_;
  std::vector<ProcessQueues> first_reads_;
  bool has_skipped_processes_ = false;
};

}  // namespace hangtrap::capture
