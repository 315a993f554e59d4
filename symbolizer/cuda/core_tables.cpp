#include "symbolizer/cuda/core_tables.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "symbolizer/cuda/section_table.hpp"

namespace hangtrap::symbolizer {
namespace {

enum class CoreSection : uint32_t {
  cubin = SHT_LOUSER + 7,
  backtrace,
  devices,
  multiprocessors = SHT_LOUSER + 11,
  grids,
  blocks,
  warps,
  lanes,
};

constexpr size_t min_row_size = 8;
constexpr size_t max_return_address_count = 32;
/// CUDBG_CBU_THREAD_STATE_BLOCKEDPLUS: from this state on, a lane waits for other lanes of its warp.
constexpr uint32_t first_blocked_lane_state = 6;

/// Newer drivers append fields to a row, so a field past its end reads as zero.
template <class Field>
Field read_field(std::string_view row, size_t offset) {
  return read_at_offset<Field>(row, offset).value_or(Field{});
}

/// Returns 0 for CUDBG_EXCEPTION_UNKNOWN, which the driver uses for a state that it could not read.
uint32_t read_exception(std::string_view row, size_t offset) {
  const auto exception = read_field<uint32_t>(row, offset);
  return exception == UINT32_MAX ? 0 : exception;
}

class CoreTableParser {
 public:
  explicit CoreTableParser(std::string_view core) : sections_(core), remaining_size_(core.size()) {}

  CoreTables parse_tables() {
    tables_.is_intact = sections_.is_complete();
    for (size_t index = 0; index < sections_.size(); ++index) {
      const Elf64_Shdr header = sections_.get_header(index);
      switch (CoreSection{header.sh_type}) {
        case CoreSection::cubin:
          tables_.cubins.push_back(take_content(header));
          break;
        case CoreSection::grids:
          add_grids(header);
          break;
        case CoreSection::multiprocessors:
          add_faults(header);
          break;
        case CoreSection::lanes:
          add_warp(header, index);
          break;
        case CoreSection::backtrace:
          add_backtrace(header);
          break;
        default:
          break;
      }
    }
    return std::move(tables_);
  }

 private:
  struct ParentRow {
    Elf64_Shdr table;
    std::string_view row;
  };

  /// Sections do not overlap, so their total size is at most that of the core. Enforcing this bounds the
  /// work.
  std::string_view take_content(const Elf64_Shdr& header) {
    const std::string_view content = sections_.get_content(header).substr(0, remaining_size_);
    remaining_size_ -= content.size();
    if (content.size() != header.sh_size) tables_.is_intact = false;
    return content;
  }

  template <class Visit>
  void for_each_row(const Elf64_Shdr& header, Visit visit) {
    std::string_view rows = take_content(header);
    for (uint32_t index = 0; header.sh_entsize >= min_row_size && rows.size() >= header.sh_entsize; ++index) {
      visit(rows.substr(0, header.sh_entsize), index);
      rows.remove_prefix(header.sh_entsize);
    }
    if (!rows.empty()) tables_.is_intact = false;
  }

  /// A section belongs to row `sh_info` of the table `sh_link`. The row is empty if the link is invalid.
  ParentRow find_parent(const Elf64_Shdr& child, CoreSection expected_type) {
    const Elf64_Shdr table = sections_.get_header(child.sh_link);
    const std::string_view rows = sections_.get_content(table);
    if (CoreSection{table.sh_type} == expected_type && table.sh_entsize >= min_row_size &&
        child.sh_info < rows.size() / table.sh_entsize)
      return {table, rows.substr(child.sh_info * table.sh_entsize, table.sh_entsize)};
    tables_.is_intact = false;
    return {};
  }

  uint32_t find_device(const Elf64_Shdr& child) {
    return read_field<uint32_t>(find_parent(child, CoreSection::devices).row, 24);
  }

  void add_grids(const Elf64_Shdr& header) {
    const uint32_t device = find_device(header);
    for_each_row(header, [&](std::string_view row, uint32_t) {
      tables_.grids.push_back({.device = device,
                               .id = read_field<uint64_t>(row, 0),
                               .entry_address = read_field<uint64_t>(row, 24),
                               .grid_size = read_field<Dimensions>(row, 72),
                               .block_size = read_field<Dimensions>(row, 84),
                               .host_thread = read_field<uint32_t>(row, 100)});
    });
  }

  void add_faults(const Elf64_Shdr& header) {
    const uint32_t device = find_device(header);
    for_each_row(header, [&](std::string_view row, uint32_t) {
      CoreFault fault{.device = device, .exception = read_exception(row, 8)};
      if (read_field<uint32_t>(row, 12) != 0) fault.address = read_field<uint64_t>(row, 16);
      if (fault.exception != 0) tables_.faults.push_back(fault);
    });
  }

  void add_warp(const Elf64_Shdr& lane_table, size_t section_index) {
    const ParentRow warp = find_parent(lane_table, CoreSection::warps);
    const ParentRow block = find_parent(warp.table, CoreSection::blocks);
    if (block.row.empty()) return;
    const auto active_mask = read_field<uint32_t>(warp.row, 16);
    const auto get_relevance = [&](std::string_view row) {
      return std::tuple(read_exception(row, 32) != 0,
                        read_field<uint32_t>(row, 48) < first_blocked_lane_state,
                        (active_mask >> (read_field<uint32_t>(row, 16) % 32)) & 1);
    };
    std::string_view lane;
    uint32_t lane_index = 0;
    for_each_row(lane_table, [&](std::string_view row, uint32_t index) {
      if (!lane.empty() && get_relevance(row) <= get_relevance(lane)) return;
      lane = row;
      lane_index = index;
    });
    if (lane.empty()) return;
    const bool has_fault_address = read_field<uint32_t>(warp.row, 24) != 0;
    warp_index_by_lane_[{section_index, lane_index}] = tables_.warps.size();
    tables_.warps.push_back(
        {.device = find_device(find_parent(block.table, CoreSection::multiprocessors).table),
         .grid_id = read_field<uint64_t>(block.row, 0),
         .block = read_field<Dimensions>(block.row, 8),
         .address = read_field<uint64_t>(has_fault_address ? warp.row : lane, 0),
         .is_fault_address = has_fault_address,
         .exception = read_exception(lane, 32),
         .has_trapped = read_field<uint32_t>(warp.row, 20) != 0});
  }

  void add_backtrace(const Elf64_Shdr& header) {
    if (header.sh_size == 0) return;
    const auto warp = warp_index_by_lane_.find({header.sh_link, header.sh_info});
    if (warp == warp_index_by_lane_.end()) return;
    std::vector<uint64_t>& addresses = tables_.warps[warp->second].return_addresses;
    for_each_row(header, [&](std::string_view row, uint32_t) {
      if (addresses.size() < max_return_address_count) addresses.push_back(read_field<uint64_t>(row, 8));
    });
  }

  SectionTable sections_;
  size_t remaining_size_;
  CoreTables tables_;
  /// The key is the section and the row of the lane that describes a warp.
  std::map<std::pair<size_t, uint32_t>, size_t> warp_index_by_lane_;
};

}  // namespace

std::optional<CoreTables> parse_core_tables(std::string_view core) {
  const auto header = read_at_offset<Elf64_Ehdr>(core);
  if (!header || !core.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_type != ET_CORE || header->e_machine != EM_CUDA)
    return std::nullopt;
  return CoreTableParser(core).parse_tables();
}

}  // namespace hangtrap::symbolizer
