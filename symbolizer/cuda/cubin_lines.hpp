#pragma once

#include "symbolizer/dwarf/dwarf_reader.hpp"

namespace hangtrap::symbolizer {

/// The line table of a relocated cubin. With -lineinfo there is no .debug_info, and the table itself
/// describes inlined calls.
class CubinLines {
 public:
  explicit CubinLines(std::shared_ptr<ElfFile> cubin);

  /// Returns the inlined calls at `address`, innermost first, followed by a frame without a function name for
  /// the function that contains them. Returns no frames if the cubin has no line for `address`.
  std::vector<SourceFrame> find_source_frames(uint64_t address) const;

 private:
  /// The rows from `first_row` to before `end_row` of `lines`, which describe one code section.
  struct Sequence {
    Dwarf_Lines* lines;
    size_t line_count;
    size_t first_row;
    size_t end_row;
  };
  void add_sequences(Dwarf_Lines* lines, size_t line_count);
  static Dwarf_Line* find_caller(const Sequence& sequence, Dwarf_Line* line);

  std::shared_ptr<ElfFile> cubin_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_;
  std::map<uint64_t, Sequence> sequence_by_end_address_;
};

}  // namespace hangtrap::symbolizer
