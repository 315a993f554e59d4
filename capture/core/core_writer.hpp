#pragma once

#include "capture/process/capture_target.hpp"
#include "evidence/snapshot.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

struct CoreWriteRequest {
  pid_t pid = 0;
  /// It must not exist, and is created with mode 0600.
  std::string path;
  uint64_t size_limit = 0;
  /// No memory is copied after this time, or once SIGINT or SIGTERM is pending.
  Deadline deadline;
  /// As in CaptureRequest.
  bool may_interrupt = false;
  /// Set if the process waits in the crash hook.
  std::optional<Crash> crash;
};

/// Writes an ELF core of a live process. Its threads are stopped no more than for a snapshot, so one that is
/// stuck in a driver is no obstacle. Every step has a timeout. Returns the size of the file, or 0 if none was
/// written. Adds to `missing_evidence` what the core lacks.
uint64_t write_core(const CaptureTarget& target, symbolizer::Symbolizer& symbolizer,
                    const CoreWriteRequest& request, std::vector<MissingEvidence>& missing_evidence);

}  // namespace hangtrap::capture
