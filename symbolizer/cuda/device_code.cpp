#include "symbolizer/cuda/device_code.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "symbolizer/cuda/section_table.hpp"

namespace hangtrap::symbolizer {

DeviceCode::DeviceCode(const std::vector<std::string_view>& cubins) {
  for (const std::string_view image : cubins) {
    const SectionTable sections(image);
    for (size_t index = 0; index < sections.size(); ++index) {
      // The section of a kernel that was never loaded has address 0.
      if (const Elf64_Shdr header = sections.get_header(index);
          (header.sh_flags & SHF_EXECINSTR) != 0 && header.sh_addr != 0)
        section_by_start_[header.sh_addr] = {header.sh_addr, sections.get_content(header), cubins_.size()};
    }
    cubins_.push_back({.image = image});
  }
}

const DeviceCode::CodeSection* DeviceCode::find_section(uint64_t address) const {
  const auto next = section_by_start_.upper_bound(address);
  if (next == section_by_start_.begin()) return nullptr;
  const CodeSection& section = std::prev(next)->second;
  return address - section.start < section.instructions.size() ? &section : nullptr;
}

std::optional<uint64_t> DeviceCode::find_section_start(uint64_t address) const {
  const CodeSection* const section = find_section(address);
  return section != nullptr ? std::optional(section->start) : std::nullopt;
}

const DeviceCode::Cubin* DeviceCode::load_cubin_at(uint64_t address) {
  const CodeSection* const section = find_section(address);
  if (section == nullptr) return nullptr;
  Cubin& cubin = cubins_[section->cubin_index];
  if (!std::exchange(cubin.is_loaded, true)) {
    // libelf needs an aligned, writable image.
    AnonymousMapping copy(cubin.image.size());
    std::ranges::copy(cubin.image, copy.data());
    if (auto file = ElfFile::from_memory(std::move(copy))) {
      cubin.symbols = SymbolTable::from_symtab(*file, SymbolSource::symbol_table);
      cubin.lines.emplace(std::move(file));
    }
  }
  return cubin.lines ? &cubin : nullptr;
}

GpuInstruction DeviceCode::decode_instruction(uint64_t address) const {
  const CodeSection* const section = find_section(address);
  if (section == nullptr) return GpuInstruction::other;
  const auto words = read_at_offset<std::array<uint64_t, 2>>(section->instructions, address - section->start);
  if (!words) return GpuInstruction::other;
  // The encodings are those that nvcc emits for sm_90 and sm_120. Bits 9 to 11 select the operand types.
  const auto [low, high] = *words;
  switch (const uint64_t opcode = low & 0x1ff) {
    case 0x11d: {  // BAR
      if (const bool only_arrives = ((high >> 13) & 3) == 1; only_arrives) return GpuInstruction::other;
      const bool has_thread_count = (low & 0x800) == 0 || ((low >> 42) & 0xfff) != 0;
      return has_thread_count ? GpuInstruction::other_barrier : GpuInstruction::block_barrier;
    }
    case 0x1c7:  // UCGABAR_WAIT if bit 10 is set, and otherwise UCGABAR_ARV
      return (low & 0x400) != 0 ? GpuInstruction::other_barrier : GpuInstruction::other;
    case 0x143:  // CALL.ABS
    case 0x144:  // CALL.REL
      return GpuInstruction::call;
    case 0x15c:  // BPT
      return GpuInstruction::trap;
    default:  // Control flow starts at 0x140, and memory access follows it.
      return opcode < 0x140 ? GpuInstruction::arithmetic : GpuInstruction::other;
  }
}

Symbol DeviceCode::find_function(uint64_t address) {
  Symbol symbol;
  const SymbolQuery query{.address = address};
  if (const Cubin* const cubin = load_cubin_at(address))
    cubin->symbols.resolve_symbols({&query, 1}, {&symbol, 1});
  // A callee that is not inlined is part of its kernel, and is named $KERNEL$CALLEE.
  if (symbol.name.starts_with('$'))
    symbol.name = demangle_name(symbol.name.substr(symbol.name.rfind('$') + 1));
  return symbol;
}

std::vector<SourceFrame> DeviceCode::find_source_frames(uint64_t address) {
  const Cubin* const cubin = load_cubin_at(address);
  return cubin != nullptr ? cubin->lines->find_source_frames(address) : std::vector<SourceFrame>();
}

}  // namespace hangtrap::symbolizer
