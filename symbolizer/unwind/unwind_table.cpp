#include "symbolizer/unwind/unwind_table.hpp"

#include <algorithm>

namespace hangtrap::symbolizer {
namespace {

// A frame description entry (FDE) of .eh_frame, in the only encoding that x86-64 compilers use.
struct FrameDescriptionEntry {
  uint32_t length;
  uint32_t cie_pointer;
  int32_t relative_start;
  uint32_t code_size;
};

}  // namespace

UnwindTable::UnwindTable(const ElfFile& file) : file_(file) {
  constexpr std::string_view standard_encodings = "\x01\x1b\x03\x3b";
  const Elf64_Phdr* segment = file.find_segment(PT_GNU_EH_FRAME);
  const std::string_view header = segment != nullptr ? file.get_bytes_at(segment->p_vaddr) : "";
  if (!header.starts_with(standard_encodings)) {
    index_without_header();
    return;
  }
  base_ = segment->p_vaddr;
  const std::string_view table =
      slice_bytes(header, 12, read_at_offset<uint32_t>(header, 8).value_or(0) * sizeof(Entry));
  if (reinterpret_cast<uintptr_t>(table.data()) % alignof(Entry) != 0) return;
  entries_ = {reinterpret_cast<const Entry*>(table.data()), table.size() / sizeof(Entry)};
}

// Statically linked programs have no .eh_frame_hdr.
void UnwindTable::index_without_header() {
  const ElfSection* frames = file_.find_section(".eh_frame");
  if (frames == nullptr) return;
  base_ = frames->header.sh_addr;
  for (uint64_t next = 0; const auto entry = read_at_offset<FrameDescriptionEntry>(frames->bytes, next);) {
    // GCC destroys a condition variable before a for loop's increment, so `next` is advanced here.
    const uint64_t offset = std::exchange(next, next + entry->length + 4);
    if (entry->length == 0 || entry->cie_pointer == 0) continue;
    const int64_t start = static_cast<int64_t>(offset + offsetof(FrameDescriptionEntry, relative_start)) +
                          entry->relative_start;
    built_entries_.push_back({static_cast<int32_t>(start), static_cast<int32_t>(offset)});
  }
  std::ranges::sort(built_entries_, {}, &Entry::start);
  entries_ = built_entries_;
}

std::optional<CodeRange> UnwindTable::find_code_range(uint64_t address) const {
  const auto from_base = [&](int32_t offset) { return base_ + static_cast<uint64_t>(offset); };
  const auto next =
      std::ranges::upper_bound(entries_, address, {}, [&](Entry entry) { return from_base(entry.start); });
  if (next == entries_.begin()) return std::nullopt;
  const Entry entry = *std::prev(next);
  const auto fde = read_at_offset<FrameDescriptionEntry>(file_.get_bytes_at(from_base(entry.fde_offset)));
  if (!fde) return std::nullopt;
  const CodeRange range{from_base(entry.start), from_base(entry.start) + fde->code_size,
                        from_base(entry.fde_offset)};
  return range.contains(address) ? std::optional(range) : std::nullopt;
}

}  // namespace hangtrap::symbolizer
