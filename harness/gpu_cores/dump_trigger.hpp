#pragma once

#include "evidence/missing_evidence.hpp"
#include "harness/gpu_cores/dump_settings.hpp"

namespace hangtrap::harness {

struct DumpRequest {
  GpuDumpSettings settings;
  /// The processes of the run, and those of them that are known to use CUDA.
  std::vector<pid_t> processes;
  std::vector<pid_t> cuda_processes;
  Timestamp run_start_time{};
  Duration timeout{};
};

struct DumpResult {
  /// The processes that were asked for a dump, and that the driver then aborts.
  std::vector<pid_t> triggered_processes;
  std::vector<MissingEvidence> missing_evidence;
};

/// Makes the driver write a core in each process that has its pipe, which destroys their CUDA contexts. Waits
/// for the cores until the timeout, SIGINT or SIGTERM. Can block on a file system.
DumpResult trigger_gpu_dumps(const DumpRequest& request);

/// Prevents the driver's abort from also leaving a CPU core, typically in the working directory.
void disable_cpu_core(pid_t process);

}  // namespace hangtrap::harness
