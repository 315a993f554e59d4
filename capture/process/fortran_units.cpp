#include "capture/process/fortran_units.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "os/text_fields.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_visited_unit_count = 64;
constexpr uint64_t max_library_data_size = 16 * 1024;
constexpr int32_t fortran_output_unit = 6;
constexpr int32_t fortran_error_unit = 0;

/// The first members of libgfortran's gfc_unit, a node of a search tree that is ordered by `number`.
struct GfortranUnitHeader {
  int32_t number;
  uint64_t stream;
  uint64_t left;
  uint64_t right;
};

struct GfortranBufferState {
  int32_t descriptor;
  int32_t valid_size;
  int32_t dirty_size;
};

/// The first members of libgfortran's unix_stream.
struct GfortranStream {
  uint64_t function_table;
  int64_t file_offsets[4];
  /// Null for an unbuffered stream.
  uint64_t buffer;
  /// Since GCC 9 or 10 the buffer's capacity precedes its state. Before, this is the start of the state.
  uint64_t capacity;
  GfortranBufferState state;

  GfortranBufferState get_state() const {
    constexpr uint32_t min_capacity = 1024;
    if (static_cast<uint32_t>(capacity) >= min_capacity) return state;
    return {static_cast<int32_t>(capacity), static_cast<int32_t>(capacity >> 32), state.descriptor};
  }
};

/// A Python wheel adds a hash to the library's name.
bool is_libgfortran(const os::Mapping& mapping) {
  return os::get_file_name(mapping.path).starts_with("libgfortran");
}

/// Returns true if `address` is that of a unit, whose stream has a function table in [`start`, `end`).
bool is_gfortran_unit(const symbolizer::ProcessImage& process, uint64_t address, uint64_t start,
                      uint64_t end) {
  const auto is_in_heap = [&](uint64_t pointer) {
    const os::Mapping* mapping = os::find_mapping(process.maps, pointer);
    return mapping != nullptr && mapping->inode == 0 && !mapping->is_device();
  };
  for (size_t depth = 0; depth < max_visited_unit_count && is_in_heap(address); ++depth) {
    const auto unit = process.memory->read_value<GfortranUnitHeader>(address);
    if (unit && is_in_heap(unit->stream)) {
      const uint64_t function_table = process.memory->read_value<uint64_t>(unit->stream).value_or(0);
      return start <= function_table && function_table < end;
    }
    // An internal unit has a negative number and no stream, so a unit with a greater number must decide.
    if (!unit || unit->stream != 0 || unit->number >= 0) break;
    address = unit->right;
  }
  return false;
}

}  // namespace

bool FortranUnits::is_library_loaded(const std::vector<os::Mapping>& maps) {
  return std::ranges::any_of(maps, is_libgfortran);
}

std::optional<FortranUnits> FortranUnits::find_in_process(const symbolizer::ProcessImage& process,
                                                          uint64_t root_address) {
  FortranUnits units;
  if (root_address != 0) {
    units.unit_variables_ = {root_address};
    return units;
  }
  const auto first = std::ranges::find_if(process.maps, is_libgfortran);
  if (first == process.maps.end()) return std::nullopt;
  auto data = first;
  for (auto mapping = first; mapping != process.maps.end(); ++mapping) {
    if (mapping->path == first->path) data = mapping;
  }
  // The library's last mapping has its variables. They can continue in an anonymous mapping.
  const os::Mapping* bss = os::find_mapping(process.maps, data->end);
  const uint64_t data_end = bss != nullptr && bss->path.empty() ? bss->end : data->end;
  const std::string variables =
      process.memory->read_bytes(data->start, std::min(data_end - data->start, max_library_data_size));
  for (size_t offset = 0; offset + sizeof(uint64_t) <= variables.size(); offset += sizeof(uint64_t)) {
    uint64_t pointer = 0;
    std::memcpy(&pointer, variables.data() + offset, sizeof pointer);
    if (is_gfortran_unit(process, pointer, first->start, data->end))
      units.unit_variables_.push_back(data->start + offset);
  }
  return units.unit_variables_.empty() ? std::nullopt : std::optional(units);
}

std::string FortranUnits::read_unflushed_text(const os::ProcessMemory& memory, size_t max_size) const {
  std::vector<uint64_t> pending;
  pending.reserve(unit_variables_.size());
  for (const uint64_t variable : unit_variables_)
    pending.push_back(memory.read_value<uint64_t>(variable).value_or(0));
  std::set<uint64_t> visited{0};
  std::map<int32_t, std::string> text_by_unit;
  while (!pending.empty() && visited.size() <= max_visited_unit_count) {
    const uint64_t address = pending.back();
    pending.pop_back();
    const auto unit =
        visited.insert(address).second ? memory.read_value<GfortranUnitHeader>(address) : std::nullopt;
    if (!unit) continue;
    const int32_t number = unit->number;
    // Only these subtrees can contain the two units.
    if (number > fortran_error_unit) pending.push_back(unit->left);
    if (number < fortran_output_unit) pending.push_back(unit->right);
    if (number != fortran_output_unit && number != fortran_error_unit) continue;
    const auto stream = memory.read_value<GfortranStream>(unit->stream);
    const int32_t dirty_size = stream && stream->buffer != 0 ? stream->get_state().dirty_size : 0;
    if (dirty_size <= 0) continue;
    const uint64_t size = std::min<uint64_t>(static_cast<uint64_t>(dirty_size), max_size);
    text_by_unit[number] = memory.read_bytes(stream->buffer + static_cast<uint64_t>(dirty_size) - size, size);
  }
  return text_by_unit[fortran_error_unit] + text_by_unit[fortran_output_unit];
}

}  // namespace hangtrap::capture
