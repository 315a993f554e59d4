#pragma once

#include "evidence/snapshot.hpp"
#include "harness/gpu_cores/dump_settings.hpp"
#include "symbolizer/cuda/core_reader.hpp"

// Reads and stores the GPU cores of a run that has ended. All functions can block on a file system.
namespace hangtrap::harness {

struct ProcessGpuCore {
  std::string path;
  pid_t pid = 0;
  symbolizer::GpuCore content;

  const WarpGroup* find_fault() const {
    return content.queues.empty() ? nullptr : symbolizer::find_faulting_warps(content.queues.front());
  }
};

/// Returns the cores with a fault first. Of a pattern that is not owned, reads only the cores of `processes`.
std::vector<ProcessGpuCore> read_run_cores(const DumpPathPattern& pattern,
                                           const std::vector<pid_t>& processes, Timestamp run_start_time);

struct StoredGpuCores {
  std::vector<DriverDump> dumps;
  std::vector<MissingEvidence> missing_evidence;
};

/// Gives the `cores` that show a kernel their final names in `directory`, unless an earlier run has stored
/// cores for `signature` or the campaign's cores would exceed their size limit.
StoredGpuCores store_finding_cores(const std::vector<ProcessGpuCore>& cores, const std::string& directory,
                                   const std::string& signature);

/// Adds each kernel of `core` to the recorded queue that runs it, or else as a queue of its own.
void add_core_queues(Snapshot& snapshot, const ProcessGpuCore& core);

}  // namespace hangtrap::harness
