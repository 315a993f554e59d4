#pragma once

#include "evidence/collectives.hpp"
#include "evidence/missing_evidence.hpp"
#include "os/process/process_memory.hpp"
#include "recorder/mpi/rank_state.hpp"

// Converts the MPI recorder's state to evidence. The rank can change or corrupt the state at any time.
namespace hangtrap::capture {

struct MpiRankRecord {
  /// Their thread ids are in the process's own PID namespace.
  std::vector<RankOperation> operations;
  std::vector<MissingEvidence> missing_evidence;
};

/// Returns collective number 0 of MPI_COMM_WORLD, which shows that `rank` has not entered the first one.
RankOperation make_origin_operation(uint32_t rank);

/// `header` has been read at `address`. `now` is from mpi::read_coarse_time on the rank's node. The result is
/// empty if the rank has made no call.
MpiRankRecord parse_mpi_state(const os::ProcessMemory& memory, uint64_t address,
                              const mpi::StateHeader& header, uint64_t now);

}  // namespace hangtrap::capture
