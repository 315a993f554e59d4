#pragma once

#include <elf.h>

#include "os/files/file_io.hpp"
#include "tests/fuzz/parser_properties.hpp"

namespace hangtrap::fuzz {

/// Addresses in the cubin that `read_sample_cubin` returns.
constexpr uint64_t gather_rows_address = 0x7fc3037a0000;
constexpr uint64_t validate_rows_address = 0x7fc3037a0c00;

inline std::string read_sample_cubin() {
  return os::read_whole_file(SOURCE_DIRECTORY "/tests/samples/gpu-cores/relocated.cubin", os::MiB);
}

struct SyntheticLane {
  uint64_t address = 0;
  uint32_t exception = 0;
  /// 1 is ready, and 9 is blocked on a convergence barrier.
  uint32_t state = 1;
  uint64_t return_address = 0;
};

/// Builds an NVIDIA GPU core of device 3 with one multiprocessor and one kernel, launched as <<<(9,2), 64>>>.
class GpuCoreBuilder {
 public:
  /// With `entry_address` 0, the core lists no kernel. The multiprocessor records `exception` at
  /// `fault_address`.
  GpuCoreBuilder(const std::string& cubin, uint64_t entry_address, uint32_t exception = 0,
                 uint64_t fault_address = 0) {
    const uint32_t devices = add_section(9, 0, std::string(24, '\0') + pack_bytes(3U, 0U));
    add_section(7, 0, cubin);
    if (entry_address != 0)
      add_section(12, devices,
                  pack_bytes(grid_id, 0UL, 0UL, entry_address) + std::string(40, '\0') +
                      pack_bytes(9U, 2U, 1U, 64U, 1U, 1U, 0U, 1234U));
    multiprocessors_ =
        add_section(11, devices, pack_bytes(0UL, exception, fault_address != 0 ? 1U : 0U, fault_address));
  }

  /// Adds a warp whose first lane is active. Each lane has a section of registers, as in a real core.
  void add_warp(uint32_t block_x, const std::vector<SyntheticLane>& lanes, uint64_t fault_address = 0) {
    const uint32_t blocks = add_section(13, multiprocessors_, pack_bytes(grid_id, block_x, 1U, 0U, 0U));
    const uint32_t warps =
        add_section(14, blocks, pack_bytes(fault_address, 0U, ~0U, 1U, 0U, fault_address != 0 ? 1U : 0U, 0U));
    std::string rows;
    for (uint32_t index = 0; index < lanes.size(); ++index) {
      const SyntheticLane& lane = lanes[index];
      rows += pack_bytes(lane.address, 0UL, index, 0U, 0UL, lane.exception, 0U, 0UL, lane.state, 0U);
    }
    const uint32_t lane_table = add_section(15, warps, rows);
    headers_.back().sh_entsize = rows.size() / lanes.size();
    for (uint32_t index = 0; index < lanes.size(); ++index) {
      add_section(5, lane_table, pack_bytes(0UL), index);
      if (lanes[index].return_address != 0)
        add_section(8, lane_table, pack_bytes(0UL, lanes[index].return_address, 0UL), index);
    }
  }

  std::string build_core() {
    Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64},
                      .e_type = ET_CORE,
                      .e_machine = EM_CUDA,
                      .e_shoff = sizeof header + content_.size()};
    if (headers_.size() < SHN_LORESERVE) {
      header.e_shnum = static_cast<Elf64_Half>(headers_.size());
    } else {
      headers_.front().sh_size = headers_.size();
    }
    return pack_bytes(header) + content_ +
           std::string(reinterpret_cast<const char*>(headers_.data()), headers_.size() * sizeof(Elf64_Shdr));
  }

 private:
  static constexpr uint64_t grid_id = 7;

  /// Adds a table of one row, and returns its section index.
  uint32_t add_section(uint32_t type, uint32_t parent, const std::string& content, uint32_t parent_row = 0) {
    headers_.push_back({.sh_type = SHT_LOUSER + type,
                        .sh_offset = sizeof(Elf64_Ehdr) + content_.size(),
                        .sh_size = content.size(),
                        .sh_link = parent,
                        .sh_info = parent_row,
                        .sh_entsize = content.size()});
    content_ += content;
    return static_cast<uint32_t>(headers_.size() - 1);
  }

  std::vector<Elf64_Shdr> headers_{Elf64_Shdr{}};
  std::string content_;
  uint32_t multiprocessors_ = 0;
};

}  // namespace hangtrap::fuzz
