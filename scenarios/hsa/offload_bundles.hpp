#pragma once

// The code objects that clang has bundled into a HIP library or program.

#include <dlfcn.h>

#include <cstring>

#include "../scenario.hpp"

namespace hsa {

/// Returns 0 if the number at `offset` extends past the end of `bytes`.
template <class Number>
Number read_number(std::string_view bytes, uint64_t offset) {
  Number number = 0;
  if (offset <= bytes.size() && bytes.size() - offset >= sizeof number)
    std::memcpy(&number, bytes.data() + offset, sizeof number);
  return number;
}

inline std::string_view get_slice(std::string_view bytes, uint64_t offset, uint64_t size = UINT64_MAX) {
  return bytes.substr(std::min<uint64_t>(offset, bytes.size()), size);
}

/// Returns "" unless `bundle` is compressed with zstd, which is how ROCm ships bundles.
inline std::string decompress_bundle(std::string_view bundle) {
  const auto version = read_number<uint16_t>(bundle, 4);
  if (version < 1 || version > 3 || read_number<uint16_t>(bundle, 6) != 1) return "";
  const std::string_view compressed = get_slice(bundle, version == 1 ? 20 : version == 2 ? 24 : 32);
  const uint64_t size =
      version == 3 ? read_number<uint64_t>(bundle, 16) : read_number<uint32_t>(bundle, version == 1 ? 8 : 12);
  if (read_number<uint32_t>(compressed, 0) != 0xfd2fb528 || size > UINT32_MAX) return "";
  // Loaded with dlopen, so that the build needs nothing beyond ROCm.
  static void* zstd = dlopen("libzstd.so.1", RTLD_NOW);
  if (zstd == nullptr)
    scenario::skip("the library's code objects are compressed, and libzstd is not installed");
  const auto find_frame_size =
      reinterpret_cast<size_t (*)(const void*, size_t)>(dlsym(zstd, "ZSTD_findFrameCompressedSize"));
  const auto decompress =
      reinterpret_cast<size_t (*)(void*, size_t, const void*, size_t)>(dlsym(zstd, "ZSTD_decompress"));
  // zstd error codes are larger than any valid size. A compression ratio above 1000 indicates corrupt data.
  const size_t frame_size = find_frame_size(compressed.data(), compressed.size());
  if (frame_size > compressed.size() || size > 1000 * frame_size + (1 << 20)) return "";
  std::string decompressed(size, '\0');
  return decompress(decompressed.data(), size, compressed.data(), frame_size) == size ? decompressed : "";
}

/// Calls visit(target, code) for each code object in the uncompressed bundles of `file`.
template <class Visit>
void for_each_uncompressed_code_object(std::string_view file, Visit visit) {
  constexpr std::string_view magic = "__CLANG_OFFLOAD_BUNDLE__";
  constexpr uint64_t max_target_count = 256;
  for (size_t start = file.find(magic); start != std::string_view::npos;
       start = file.find(magic, start + 1)) {
    const std::string_view bundle = file.substr(start);
    uint64_t entry_offset = magic.size() + 8;
    for (auto remaining = std::min(read_number<uint64_t>(bundle, magic.size()), max_target_count);
         remaining > 0; --remaining) {
      const auto code_size = read_number<uint64_t>(bundle, entry_offset + 8);
      const auto id_size = read_number<uint64_t>(bundle, entry_offset + 16);
      const std::string_view id = get_slice(bundle, entry_offset + 24, id_size);
      const std::string_view code = get_slice(bundle, read_number<uint64_t>(bundle, entry_offset), code_size);
      if (id.empty() || id_size > 256 || id.size() != id_size || code.size() != code_size) break;
      if (const size_t name = id.find("-gfx"); name != std::string_view::npos && !code.empty())
        visit(std::string(id.substr(name + 1)), code);
      entry_offset += 24 + id.size();
    }
  }
}

template <class Visit>
void for_each_code_object(std::string_view file, Visit visit) {
  for_each_uncompressed_code_object(file, visit);
  for (size_t start = file.find("CCOB"); start != std::string_view::npos;
       start = file.find("CCOB", start + 1))
    for_each_uncompressed_code_object(decompress_bundle(file.substr(start)), visit);
}

}  // namespace hsa
