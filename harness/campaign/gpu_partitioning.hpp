#pragma once

#include "harness/plan/configuration_matrix.hpp"

namespace hangtrap::harness {

/// Returns, for each job, the variable assignment that selects its GPUs. Returns an empty list if there is
/// nothing to partition, or if the plan selects GPUs itself.
std::vector<Assignment> partition_gpus(unsigned job_count, const ConfigurationMatrix& matrix,
                                       const SystemState& state);

}  // namespace hangtrap::harness
