#pragma once

#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {

/// A range of code with its own entry in .eh_frame, usually one function.
struct CodeRange {
  uint64_t start = 0;
  uint64_t end = 0;
  /// The address of that entry.
  uint64_t fde_address = 0;

  bool contains(uint64_t address) const { return start <= address && address < end; }
};

/// Uses link-time addresses. Valid for the lifetime of its ElfFile.
class UnwindTable {
 public:
  explicit UnwindTable(const ElfFile& file);
  std::optional<CodeRange> find_code_range(uint64_t address) const;

 private:
  /// As in .eh_frame_hdr: both fields are relative to `base_`.
  struct Entry {
    int32_t start;
    int32_t fde_offset;
  };
  void index_without_header();

  const ElfFile& file_;
  uint64_t base_ = 0;
  std::span<const Entry> entries_;
  std::vector<Entry> built_entries_;
};

}  // namespace hangtrap::symbolizer
