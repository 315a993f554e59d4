#include "symbolizer/cuda/cubin_lines.hpp"

#include "symbolizer/elf/symbol_table.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr size_t max_inlined_call_depth = 64;

uint64_t get_row_address(Dwarf_Lines* lines, size_t row) {
  Dwarf_Addr address = 0;
  dwarf_lineaddr(dwarf_onesrcline(lines, row), &address);
  return address;
}

/// Returns the first index from `first` to before `end` for which `is_before` is false, or `end`.
template <class Predicate>
size_t find_partition_index(size_t first, size_t end, Predicate is_before) {
  while (first < end) {
    const size_t middle = first + (end - first) / 2;
    is_before(middle) ? first = middle + 1 : end = middle;
  }
  return first;
}

}  // namespace

CubinLines::CubinLines(std::shared_ptr<ElfFile> cubin)
    : cubin_(std::move(cubin)),
      dwarf_(dwarf_begin_elf(cubin_->get_handle(), DWARF_C_READ, nullptr), dwarf_end) {
  Dwarf_CU* unit = nullptr;
  Dwarf_Lines* lines = nullptr;
  size_t line_count = 0;
  for (Dwarf_Off offset = 0, next_offset = 0; dwarf_ &&
                                              dwarf_next_lines(dwarf_.get(), offset, &next_offset, &unit,
                                                               nullptr, nullptr, &lines, &line_count) == 0 &&
                                              next_offset > offset;
       offset = next_offset)
    add_sequences(lines, line_count);
}

void CubinLines::add_sequences(Dwarf_Lines* lines, size_t line_count) {
  // libdw sorts the rows by address. Only kernels that were never loaded overlap, at address 0.
  for (size_t first_row = 0, row = 0; row < line_count; ++row) {
    bool is_end = false;
    dwarf_lineendsequence(dwarf_onesrcline(lines, row), &is_end);
    if (!is_end) continue;
    sequence_by_end_address_[get_row_address(lines, row)] = {lines, line_count, first_row, row};
    first_row = row + 1;
  }
}

Dwarf_Line* CubinLines::find_caller(const Sequence& sequence, Dwarf_Line* line) {
  // nvcc numbers the caller's row from the start of its sequence, but libdw applies that number to the whole
  // table, which selects a row of another kernel.
  const Dwarf_Line* const misplaced = dwarf_linecontext(sequence.lines, line);
  if (misplaced == nullptr) return nullptr;
  const size_t row = sequence.first_row + find_partition_index(0, sequence.line_count, [&](size_t index) {
                       return dwarf_onesrcline(sequence.lines, index) < misplaced;
                     });
  return row < sequence.end_row ? dwarf_onesrcline(sequence.lines, row) : nullptr;
}

std::vector<SourceFrame> CubinLines::find_source_frames(uint64_t address) const {
  const auto found = sequence_by_end_address_.upper_bound(address);
  if (found == sequence_by_end_address_.end()) return {};
  const Sequence& sequence = found->second;
  const size_t next_row = find_partition_index(sequence.first_row, sequence.end_row, [&](size_t row) {
    return get_row_address(sequence.lines, row) <= address;
  });
  if (next_row == sequence.first_row) return {};
  std::vector<SourceFrame> frames;
  for (Dwarf_Line* line = dwarf_onesrcline(sequence.lines, next_row - 1);
       line != nullptr && frames.size() < max_inlined_call_depth; line = find_caller(sequence, line)) {
    const char* const function = dwarf_linefunctionname(dwarf_.get(), line);
    const char* const file = dwarf_linesrc(line, nullptr, nullptr);
    int number = 0;
    dwarf_lineno(line, &number);
    frames.push_back({demangle_name(function != nullptr ? function : ""), file != nullptr ? file : "",
                      number > 0 ? std::optional(number) : std::nullopt});
  }
  return frames;
}

}  // namespace hangtrap::symbolizer
