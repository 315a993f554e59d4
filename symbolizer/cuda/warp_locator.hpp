#pragma once

#include <set>

#include "evidence/gpu_queues.hpp"
#include "symbolizer/cuda/core_tables.hpp"
#include "symbolizer/cuda/device_code.hpp"

namespace hangtrap::symbolizer {

/// Finds where in the program a warp is.
class WarpLocator {
 public:
  /// `code` must outlive this object. `warps` are all warps of the core.
  WarpLocator(DeviceCode& code, const std::vector<CoreWarp>& warps);

  /// Returns the location and state of `warp`, without counts or blocks. The location is the innermost frame
  /// outside the headers of CUDA and Triton. It has an offset only if it has no line.
  WarpGroup locate_warp(const CoreWarp& warp);

 private:
  struct ResolvedAddress {
    WarpGroup location;
    bool is_in_library = false;
  };
  const ResolvedAddress& resolve_address(uint64_t address);
  /// Returns the address of the barrier that `warp` has just executed.
  std::optional<uint64_t> find_preceding_barrier(const CoreWarp& warp) const;
  /// Returns the address of the barrier at which `warp` waits.
  std::optional<uint64_t> find_blocking_barrier(const CoreWarp& warp);

  DeviceCode& code_;
  /// The preceding barriers of the warps of each block. The key is the device, the grid and the block's
  /// index.
  std::map<std::tuple<uint32_t, uint64_t, Dimensions>, std::set<std::optional<uint64_t>>> barriers_by_block_;
  std::map<uint64_t, ResolvedAddress> resolved_addresses_;
};

/// Returns a description of a CUDBGException_t, such as "illegal address", or "" for 0.
SystemText describe_gpu_exception(uint32_t exception);

}  // namespace hangtrap::symbolizer
