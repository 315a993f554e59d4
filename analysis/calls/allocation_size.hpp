#pragma once

#include "evidence/gpu_calls.hpp"

namespace hangtrap::analysis {

/// Returns the number of bytes that `call` allocates. For an image it is the size of the pixels, without the
/// driver's padding.
std::optional<uint64_t> get_allocation_size(const GpuCall& call);

}  // namespace hangtrap::analysis
