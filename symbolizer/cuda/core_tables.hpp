#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

// The tables of an NVIDIA GPU core, whose layout is defined by cudacoredump.h of cuda-gdb.
namespace hangtrap::symbolizer {

using Dimensions = std::array<uint32_t, 3>;

/// A kernel launch that was in progress.
struct CoreGrid {
  uint32_t device = 0;
  uint64_t id = 0;
  uint64_t entry_address = 0;
  Dimensions grid_size{};
  Dimensions block_size{};
  uint32_t host_thread = 0;
};

/// A warp, described by its most relevant lane: one with an exception, or else one that can execute.
struct CoreWarp {
  uint32_t device = 0;
  uint64_t grid_id = 0;
  Dimensions block{};
  /// The next instruction, or the faulting one if `is_fault_address` is set.
  uint64_t address = 0;
  bool is_fault_address = false;
  /// A CUDBGException_t, or 0.
  uint32_t exception = 0;
  /// The warp has executed a trap instruction.
  bool has_trapped = false;
  /// Innermost first.
  std::vector<uint64_t> return_addresses;
};

/// An exception as its multiprocessor records it, even if the faulting warp has exited.
struct CoreFault {
  uint32_t device = 0;
  uint32_t exception = 0;
  std::optional<uint64_t> address;
};

struct CoreTables {
  std::vector<CoreGrid> grids;
  std::vector<CoreWarp> warps;
  std::vector<CoreFault> faults;
  /// The relocated ELF images of the loaded modules, as views of the core.
  std::vector<std::string_view> cubins;
  /// False if the core is truncated or some table is inconsistent.
  bool is_intact = true;
};

/// Returns std::nullopt unless `core` starts with the header of a GPU core. Takes time linear in its size.
std::optional<CoreTables> parse_core_tables(std::string_view core);

}  // namespace hangtrap::symbolizer
