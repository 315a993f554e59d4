#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hangtrap::harness::slurm {

/// Returns the smallest number of GPUs that `job` has on any of its nodes, from the `lines` of "scontrol
/// --details show job". Returns nullopt unless `job` requested its GPUs as a total or per socket. A step
/// inherits such a request, and cannot meet it on a subset of the job's nodes.
std::optional<unsigned> parse_min_gpus_per_node(const std::vector<std::string>& lines,
                                                const std::string& job);

}  // namespace hangtrap::harness::slurm
