#pragma once

#include <map>

#include "evidence/collectives.hpp"

// The status report of NCCL's and RCCL's RAS subsystem.
namespace hangtrap::capture {

struct RasRank {
  /// Within the communicator.
  uint32_t rank = 0;
  /// The address of the node and the process id there. The text format gives them only for outliers.
  std::optional<std::pair<std::string, pid_t>> process;
  /// The number of launched collectives, by their name in torch.distributed.
  std::map<std::string, uint64_t> counts;

  bool operator==(const RasRank&) const = default;
};

struct RasCommunicator {
  std::string hash;
  uint32_t size = 0;
  /// Without the ranks that did not respond.
  std::vector<RasRank> ranks;

  bool operator==(const RasCommunicator&) const = default;
};

/// Accepts the JSON and the verbose text format. The latter has only communicators whose counts differ.
/// Throws std::runtime_error if `reply` is neither.
std::vector<RasCommunicator> parse_ras_reply(std::string_view reply);

/// `local_ranks` maps the process ids of this node to their ranks in a job of `rank_count` ranks. A rank that
/// is ahead of another has a pending operation. Throws std::runtime_error if the reply is from another job.
std::vector<RankOperation> list_ras_operations(const std::vector<RasCommunicator>& communicators,
                                               const std::map<pid_t, uint32_t>& local_ranks,
                                               uint32_t rank_count);

}  // namespace hangtrap::capture
