#pragma once

#include "symbolizer/elf/elf_file.hpp"

namespace hangtrap::symbolizer {

/// Returns `file`, or if its DWARF is compressed, an image with only the sections that symbolization needs.
/// libdw would decompress every section, sequentially and with a slower decompressor.
std::shared_ptr<ElfFile> decompress_dwarf(const std::shared_ptr<ElfFile>& file);

/// Returns the symbols that a distribution embeds in a stripped file as MiniDebugInfo, or null if there are
/// none.
std::shared_ptr<ElfFile> extract_mini_debug_info(const ElfFile& file);

}  // namespace hangtrap::symbolizer
