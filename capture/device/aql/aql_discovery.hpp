#pragma once

#include "capture/device/aql/resident_memory.hpp"
#include "evidence/missing_evidence.hpp"

namespace hangtrap::capture {

/// Returns the addresses of the AQL queues in `memory`. The work is bounded, whatever the size of the address
/// space. Adds to `missing_evidence` what it could not search or read.
std::vector<uint64_t> find_aql_queues(const ResidentMemory& memory,
                                      std::vector<MissingEvidence>& missing_evidence);

}  // namespace hangtrap::capture
