#include "symbolizer/dwarf/compressed_sections.hpp"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#include <algorithm>

#include "os/concurrency/launch_policy.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr std::string_view needed_sections[] = {
    ".debug_info", ".debug_abbrev",      ".debug_aranges", ".debug_line",     ".debug_line_str",
    ".debug_str",  ".debug_str_offsets", ".debug_addr",    ".debug_rnglists", ".debug_ranges"};

constexpr uint64_t max_section_size = 16 * 1024 * os::MiB;
/// Just above deflate's maximum ratio. With zstd, half a MiB could otherwise claim `max_section_size`.
constexpr uint64_t max_compression_ratio = 1100;
constexpr uint32_t compressed_with_zstd = 2;

bool is_compressed(const ElfSection& section) {
  return (section.header.sh_flags & SHF_COMPRESSED) != 0;
}

uint64_t get_uncompressed_size(const ElfSection& section) {
  return is_compressed(section) ? read_at_offset<Elf64_Chdr>(section.bytes).value_or(Elf64_Chdr{}).ch_size
                                : section.bytes.size();
}

bool decompress_section(const ElfSection& section, std::span<char> output) {
  if (!is_compressed(section)) {
    std::ranges::copy(section.bytes, output.begin());
    return true;
  }
  const std::string_view compressed = slice_bytes(section.bytes, sizeof(Elf64_Chdr));
  if (read_at_offset<uint32_t>(section.bytes) == compressed_with_zstd) {
    return ZSTD_decompress(output.data(), output.size(), compressed.data(), compressed.size()) ==
           output.size();
  }
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  return libdeflate_zlib_decompress(inflater.get(), compressed.data(), compressed.size(), output.data(),
                                    output.size(), nullptr) == LIBDEFLATE_SUCCESS;
}

/// The compressed bytes are not read again, so their pages need not stay resident.
void release_mapped_pages(std::string_view mapped) {
  constexpr uintptr_t page = 4096;
  const uintptr_t start = (reinterpret_cast<uintptr_t>(mapped.data()) + page - 1) & ~(page - 1);
  const uintptr_t end = (reinterpret_cast<uintptr_t>(mapped.data()) + mapped.size()) & ~(page - 1);
  if (start < end) ::madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);
}

}  // namespace

std::shared_ptr<ElfFile> decompress_dwarf(const std::shared_ptr<ElfFile>& file) {
  if (std::ranges::none_of(file->get_sections(), is_compressed)) return file;

  std::vector<const ElfSection*> sources;
  std::vector<Elf64_Shdr> headers(1);
  std::string names(1, '\0');
  uint64_t end = sizeof(Elf64_Ehdr);
  const auto append = [&](uint32_t type, uint64_t size) {
    headers.push_back({.sh_name = static_cast<uint32_t>(names.size()),
                       .sh_type = type,
                       .sh_offset = end,
                       .sh_size = size,
                       .sh_addralign = 1});
    end += (size + 15) & ~uint64_t{15};
  };
  for (const std::string_view name : needed_sections) {
    const ElfSection* section = file->find_section(name);
    if (section == nullptr) continue;
    if (get_uncompressed_size(*section) >
        std::min(max_section_size, max_compression_ratio * section->bytes.size() + os::MiB))
      return nullptr;
    sources.push_back(section);
    append(SHT_PROGBITS, get_uncompressed_size(*section));
    names.append(name).push_back('\0');
  }
  append(SHT_STRTAB, names.size() + 1);

  const AnonymousMapping image(end + headers.size() * sizeof(Elf64_Shdr));
  ::madvise(image.data(), image.size(), MADV_HUGEPAGE);
  Elf64_Ehdr header = *read_at_offset<Elf64_Ehdr>(file->get_bytes());
  header.e_phoff = header.e_phnum = 0;
  header.e_shoff = end;
  header.e_shnum = static_cast<uint16_t>(headers.size());
  header.e_shstrndx = static_cast<uint16_t>(headers.size() - 1);
  std::memcpy(image.data(), &header, sizeof header);
  std::ranges::copy(names, image.data() + headers.back().sh_offset);
  std::memcpy(image.data() + end, headers.data(), headers.size() * sizeof(Elf64_Shdr));

  std::vector<std::future<bool>> jobs;
  for (size_t index = 0; index < sources.size(); ++index) {
    const std::span output(image.data() + headers[index + 1].sh_offset, headers[index + 1].sh_size);
    const auto launch = output.size() > 512 * os::KiB ? os::async_or_deferred : std::launch::deferred;
    jobs.push_back(std::async(launch, [output, section = sources[index], on_disk = file->get_inode() != 0] {
      const bool succeeded = decompress_section(*section, output);
      if (on_disk) release_mapped_pages(section->bytes);
      return succeeded;
    }));
  }
  // The small sections are last in the list, and are decompressed on this thread while the others run.
  const bool succeeded = std::all_of(jobs.rbegin(), jobs.rend(), [](auto& job) { return job.get(); });
  return succeeded ? ElfFile::from_memory(image) : nullptr;
}

std::shared_ptr<ElfFile> extract_mini_debug_info(const ElfFile& file) {
  const ElfSection* section = file.find_section(".gnu_debugdata");
  if (section == nullptr) return nullptr;
  const AnonymousMapping image(512 * os::MiB);
  uint64_t memory_limit = 512 * os::MiB;
  size_t read = 0;
  size_t written = 0;
  const lzma_ret result = lzma_stream_buffer_decode(
      &memory_limit, 0, nullptr, reinterpret_cast<const uint8_t*>(section->bytes.data()), &read,
      section->bytes.size(), reinterpret_cast<uint8_t*>(image.data()), &written, image.size());
  return result == LZMA_OK ? ElfFile::from_memory(image) : nullptr;
}

}  // namespace hangtrap::symbolizer
