#include "symbolizer/elf/gpu_architectures.hpp"

#include <zlib.h>
#include <zstd.h>

#include <algorithm>

#include "os/files/file_io.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr std::string_view plain_magic = "__CLANG_OFFLOAD_BUNDLE__";
constexpr std::string_view compressed_magic = "CCOB";
constexpr size_t max_architecture_count = 256;
/// A library has one bundle for each source file, and usually all have the same architectures.
constexpr int max_bundle_count = 256;
constexpr size_t max_bundle_index_size = 64 * os::KiB;

/// Adds the bundle's architectures to `found`, and returns its size in bytes.
uint64_t read_bundle(std::string_view bundle, Architectures& found) {
  struct Entry {
    uint64_t offset, size, id_size;
  };
  uint64_t position = plain_magic.size() + sizeof(uint64_t);
  uint64_t end = position;
  for (uint64_t remaining_count = read_at_offset<uint64_t>(bundle, plain_magic.size()).value_or(0);
       remaining_count > 0 && position < max_bundle_index_size; --remaining_count) {
    const auto entry = read_at_offset<Entry>(bundle, position);
    if (!entry || entry->id_size > 256) break;
    const std::string_view id = slice_bytes(bundle, position + sizeof(Entry), entry->id_size);
    if (id.size() != entry->id_size) break;
    if (const size_t name = id.find("-gfx");
        name != std::string_view::npos && found.size() < max_architecture_count)
      found.emplace(id.substr(name + 1));
    position += sizeof(Entry) + entry->id_size;
    if (entry->offset <= bundle.size() && entry->size <= bundle.size())
      end = std::max(end, entry->offset + entry->size);
  }
  return end;
}

/// Decompresses only the index at the start of `bundle`.
uint64_t read_compressed_bundle(std::string_view bundle, Architectures& found) {
  constexpr uint16_t with_zstd = 1;
  const uint16_t version = read_at_offset<uint16_t>(bundle, 4).value_or(0);
  const std::string_view compressed = slice_bytes(bundle, version == 1 ? 20 : version == 2 ? 24 : 32);
  std::string index(max_bundle_index_size, '\0');
  if (read_at_offset<uint16_t>(bundle, 6) == with_zstd) {
    const std::unique_ptr<ZSTD_DStream, size_t (*)(ZSTD_DStream*)> stream(ZSTD_createDStream(),
                                                                          ZSTD_freeDStream);
    ZSTD_inBuffer input{compressed.data(), compressed.size(), 0};
    ZSTD_outBuffer output{index.data(), index.size(), 0};
    ZSTD_decompressStream(stream.get(), &output, &input);
    index.resize(output.pos);
  } else {
    uLongf size = index.size();
    uncompress(reinterpret_cast<Bytef*>(index.data()), &size,
               reinterpret_cast<const Bytef*>(compressed.data()), compressed.size());
    index.resize(size);
  }
  if (!index.starts_with(plain_magic)) return 0;
  read_bundle(index, found);
  return version == 1   ? 0
         : version == 2 ? read_at_offset<uint32_t>(bundle, 8).value_or(0)
                        : read_at_offset<uint64_t>(bundle, 8).value_or(0);
}

}  // namespace

Architectures parse_hip_architectures(std::string_view section) {
  Architectures found;
  for (int remaining_count = max_bundle_count; remaining_count > 0 && !section.empty(); --remaining_count) {
    const uint64_t size = section.starts_with(plain_magic)        ? read_bundle(section, found)
                          : section.starts_with(compressed_magic) ? read_compressed_bundle(section, found)
                                                                  : 0;
    // Bundles are padded with zeros; where a size is unknown, the next one has to be searched for.
    section = slice_bytes(section, std::max<uint64_t>(size, 1));
    section = slice_bytes(section, section.find_first_not_of('\0'));
    if (!section.starts_with(plain_magic) && !section.starts_with(compressed_magic)) {
      const std::string_view before_compressed = section.substr(0, section.find(compressed_magic));
      section = slice_bytes(section, std::min(before_compressed.find(plain_magic), before_compressed.size()));
    }
  }
  return found;
}

Architectures parse_cuda_architectures(std::string_view section) {
  struct Container {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
  };
  struct Entry {
    uint16_t kind, version;
    uint32_t header_size, payload_size, others[4], architecture;
  };
  constexpr uint32_t magic = 0xba55ed50;
  constexpr uint16_t ptx = 1;
  constexpr uint16_t machine_code = 2;
  Architectures found;
  while (const auto container = read_at_offset<Container>(section)) {
    if (container->magic != magic || container->header_size < sizeof(Container)) break;
    std::string_view entries = slice_bytes(section, container->header_size, container->size);
    section = slice_bytes(section, container->header_size + entries.size());
    section = slice_bytes(section, section.find_first_not_of('\0'));
    while (const auto entry = read_at_offset<Entry>(entries)) {
      if (entry->header_size < sizeof(Entry) || found.size() >= max_architecture_count) break;
      if (entry->kind == ptx || entry->kind == machine_code)
        found.insert((entry->kind == ptx ? "compute_" : "sm_") + std::to_string(entry->architecture));
      entries = slice_bytes(entries, uint64_t{entry->header_size} + entry->payload_size);
    }
  }
  return found;
}

Architectures read_gpu_architectures(const ElfFile& file) {
  Architectures found;
  if (const ElfSection* section = file.find_section(".hip_fatbin"))
    found = parse_hip_architectures(section->bytes);
  if (const ElfSection* section = file.find_section(".nv_fatbin"))
    found.merge(parse_cuda_architectures(section->bytes));
  return found;
}

}  // namespace hangtrap::symbolizer
