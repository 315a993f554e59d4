#pragma once

#include "evidence/collectives.hpp"

namespace hangtrap::capture {

/// Returns, for each process group in a dump of PyTorch's flight recorder, the oldest pending and the latest
/// operations of `rank`. Throws std::runtime_error if `pickle` is incomplete or not plain data.
std::vector<RankOperation> parse_flight_record(std::string_view pickle, uint32_t rank);

}  // namespace hangtrap::capture
