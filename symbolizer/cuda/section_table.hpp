#pragma once

#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {

/// A view of the section headers of a 64-bit ELF image. A GPU core has up to a million sections: libelf
/// allocates a descriptor for each, and rejects the whole table if its end is cut off.
class SectionTable {
 public:
  explicit SectionTable(std::string_view image) : image_(image) {
    const auto header = read_at_offset<Elf64_Ehdr>(image);
    if (!header || header->e_shoff == 0) return;
    headers_ = slice_bytes(image, header->e_shoff);
    // A count that does not fit in e_shnum is in the first section header.
    declared_count_ = header->e_shnum != 0
                          ? header->e_shnum
                          : read_at_offset<Elf64_Shdr>(headers_).value_or(Elf64_Shdr{}).sh_size;
  }

  /// Returns the number of headers that the image contains.
  size_t size() const { return std::min(declared_count_, headers_.size() / sizeof(Elf64_Shdr)); }
  bool is_complete() const { return declared_count_ != 0 && size() == declared_count_; }
  /// Returns a header of type SHT_NULL if `index` is out of range.
  Elf64_Shdr get_header(size_t index) const {
    return index < size() ? *read_at_offset<Elf64_Shdr>(headers_, index * sizeof(Elf64_Shdr)) : Elf64_Shdr{};
  }
  std::string_view get_content(const Elf64_Shdr& header) const {
    return slice_bytes(image_, header.sh_offset, header.sh_size);
  }

 private:
  std::string_view image_;
  std::string_view headers_;
  size_t declared_count_ = 0;
};

}  // namespace hangtrap::symbolizer
