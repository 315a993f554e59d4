#pragma once

#include "evidence/snapshot.hpp"

// Whether and how a run uses NVIDIA's driver.
namespace hangtrap::harness {

/// Returns true if `process` has initialized CUDA itself, as opposed to inheriting it through fork.
bool is_cuda_process(const Process& process);
bool has_cuda_process(const Snapshot& snapshot);
/// For `attach` and `watch`: if the target uses CUDA, records why the snapshot has no GPU core.
void record_omitted_gpu_core(Snapshot& snapshot);

/// Returns true if `output` has CUDA's message for an exception in a kernel.
bool mentions_cuda_fault(std::string_view output);

/// Returns true if a process with `environment` would connect to an MPS server, or if one runs on this
/// machine. Under MPS, a dump faults the server's other clients.
bool is_mps_in_use(const std::vector<std::string>& environment);

}  // namespace hangtrap::harness
