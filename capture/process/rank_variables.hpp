#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hangtrap::capture {

struct RankInfo {
  /// One launcher can start another, whose ranks then have the variables of both. The lower index is the
  /// inner launcher.
  size_t launcher_index = 0;
  uint32_t rank = 0;
  std::optional<uint32_t> count;
};

/// Reads the variables that torchrun, Open MPI, MPICH, PALS, Flux, LSF and Slurm set for a process.
std::optional<RankInfo> parse_rank_variables(const std::vector<std::string>& environment);

/// Returns the names of the variables that hold a rank.
std::vector<std::string_view> list_rank_variables();

}  // namespace hangtrap::capture
