#pragma once

#include "capture/process/threads/raw_process.hpp"
#include "evidence/snapshot.hpp"
#include "symbolizer/core/core_memory.hpp"

namespace hangtrap::capture {

/// The process in a core file, in the form in which a live process is captured.
struct CoreProcess {
  /// Its `live_thread` is 0, for which /proc has no entry.
  RawProcess raw;
  std::shared_ptr<const symbolizer::CoreMemory> memory;
  /// Set if the process faulted or aborted, and not if it was sent a signal to obtain the core.
  std::optional<Crash> crash;
  /// Their `pid` is not set.
  std::vector<MissingEvidence> missing_evidence;
};

/// Accepts arbitrary memory content. Can block on a file system.
CoreProcess read_core_process(std::shared_ptr<const symbolizer::CoreMemory> memory);

}  // namespace hangtrap::capture
