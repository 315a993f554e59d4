#include "symbolizer/python/line_table.hpp"

namespace hangtrap::symbolizer {
namespace {

class LineTableReader {
 public:
  explicit LineTableReader(std::string_view bytes) : rest_(bytes) {}
  bool empty() const { return rest_.empty(); }
  bool is_at_entry() const { return empty() || (rest_.front() & 0x80) != 0; }

  uint8_t read_byte() {
    if (empty()) return 0;
    const auto value = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return value;
  }

  int64_t read_signed_byte() {
    const int value = read_byte();
    return value < 128 ? value : value - 256;
  }

  /// Six bits a byte, lowest first, with the sign in the lowest bit.
  int64_t read_signed_varint() {
    int64_t value = 0;
    for (int shift = 0; shift < 36; shift += 6) {
      const uint8_t part = read_byte();
      value |= int64_t{part & 63} << shift;
      if ((part & 64) == 0) break;
    }
    return (value & 1) != 0 ? -(value >> 1) : value >> 1;
  }

  /// Six bits a byte, highest first.
  int64_t read_big_endian_varint() {
    int64_t value = 0;
    for (int byte_count = 0; byte_count < 6; ++byte_count) {
      const uint8_t part = read_byte();
      value = value << 6 | (part & 63);
      if ((part & 64) == 0) break;
    }
    return value;
  }

 private:
  std::string_view rest_;
};

// Pairs of offset and line deltas; a line applies from its offset on.
std::optional<int64_t> find_line_3_9(LineTableReader table, int64_t line, int64_t offset) {
  for (int64_t entry_offset = 0; !table.empty(); line += table.read_signed_byte()) {
    entry_offset += table.read_byte();
    if (entry_offset > offset) break;
  }
  return line;
}

// Pairs of a length and a line delta.
std::optional<int64_t> find_line_3_10(LineTableReader table, int64_t line, int64_t offset) {
  constexpr int64_t no_line = -128;
  for (int64_t end = 0; !table.empty();) {
    end += table.read_byte();
    const int64_t step = table.read_signed_byte();
    if (step != no_line) line += step;
    if (offset < end) return step != no_line ? std::optional(line) : std::nullopt;
  }
  return std::nullopt;
}

// Variable-size entries whose first byte has a form and a length in instructions.
std::optional<int64_t> find_line_since_3_11(LineTableReader table, int64_t line, int64_t offset) {
  constexpr int same_line_with_columns = 10;
  constexpr int without_columns = 13;
  constexpr int no_line = 15;
  for (int64_t end = 0; !table.empty();) {
    const uint8_t head = table.read_byte();
    const int form = (head >> 3) & 15;
    end += 2 * ((head & 7) + 1);
    if (form >= without_columns && form != no_line) line += table.read_signed_varint();
    if (form >= same_line_with_columns && form < without_columns) line += form - same_line_with_columns;
    if (offset < end) return form != no_line ? std::optional(line) : std::nullopt;
    while (!table.is_at_entry()) table.read_byte();
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> find_python_line(int minor, std::string_view table, int first_line, int64_t offset) {
  if (offset < 0) return first_line;
  const auto read = minor == 9 ? find_line_3_9 : minor == 10 ? find_line_3_10 : find_line_since_3_11;
  const auto line = read(LineTableReader(table), first_line, offset);
  return line ? std::optional(static_cast<int>(*line)) : std::nullopt;
}

uint64_t find_python_handler_depth(std::string_view table, int64_t offset) {
  // Each entry is a start and a length in instructions, a handler, and the depth above one flag bit.
  for (LineTableReader reader(table); !reader.empty();) {
    const int64_t start = 2 * reader.read_big_endian_varint();
    const int64_t end = start + 2 * reader.read_big_endian_varint();
    reader.read_big_endian_varint();
    const int64_t depth = reader.read_big_endian_varint() >> 1;
    if (offset >= start && offset < end) return static_cast<uint64_t>(depth);
  }
  return 0;
}

}  // namespace hangtrap::symbolizer
