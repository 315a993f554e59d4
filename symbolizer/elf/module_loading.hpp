#pragma once

#include "symbolizer/elf/module_file.hpp"
#include "symbolizer/memory_page_cache.hpp"

// Opens the exact file that a process has mapped, even if it has been moved or deleted.
namespace hangtrap::symbolizer {

/// A module's ELF headers, as read from the process's memory.
struct MappedHeaders {
  std::string first_page;
  std::vector<Elf64_Phdr> segments;
  uint64_t bias = 0;
  std::string build_id;
};

/// `start` is the beginning of an ELF file. Returns the program headers that it contains.
std::vector<Elf64_Phdr> parse_program_headers(std::string_view start);

/// Returns nullopt if the memory cannot be read or contains no ELF module. `code` must be an element of
/// `maps`.
std::optional<MappedHeaders> read_mapped_headers(MemoryPageCache& memory,
                                                 const std::vector<os::Mapping>& maps,
                                                 const os::Mapping& code);

/// Computes the bias from `file`, for a module whose memory cannot be read.
std::optional<uint64_t> compute_load_bias(const ElfFile& file, const os::Mapping& code);

/// Opens the module through the process's root directory, or hangtrap's. If that fails, rebuilds it from the
/// process's memory, which has its code, unwind tables and exported names. Has a timeout.
std::shared_ptr<ModuleFile> load_module(const ProcessImage& process, const os::Mapping& code,
                                        const std::optional<MappedHeaders>& headers);

}  // namespace hangtrap::symbolizer
