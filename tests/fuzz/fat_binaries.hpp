#pragma once

#include <zlib.h>
#include <zstd.h>

#include "tests/fuzz/parser_properties.hpp"

// Sections of GPU code, as clang and nvcc write them.
namespace hangtrap::fuzz {

inline std::string make_offload_bundle(const std::string& processor) {
  const std::string id = "hipv4-amdgcn-amd-amdhsa--" + processor;
  return "__CLANG_OFFLOAD_BUNDLE__" + pack_bytes(1UL, 56 + id.size(), 4UL, id.size()) + id + "code";
}

inline std::string compress_bytes(std::string_view uncompressed, bool with_zstd) {
  std::string bytes(uncompressed.size() + 1000, '\0');
  uLongf size = bytes.size();
  if (with_zstd) size = ZSTD_compress(bytes.data(), size, uncompressed.data(), uncompressed.size(), 1);
  if (!with_zstd)
    compress(reinterpret_cast<Bytef*>(bytes.data()), &size,
             reinterpret_cast<const Bytef*>(uncompressed.data()), uncompressed.size());
  return bytes.substr(0, size);
}

inline std::string make_compressed_bundle(const std::string& bundle, uint16_t version, bool with_zstd) {
  const std::string content = compress_bytes(bundle, with_zstd);
  const auto uncompressed_size = static_cast<uint32_t>(bundle.size());
  const std::string sizes = version == 1 ? pack_bytes(uncompressed_size)
                            : version == 2
                                ? pack_bytes(static_cast<uint32_t>(content.size() + 24), uncompressed_size)
                                : pack_bytes(content.size() + 32, bundle.size());
  return "CCOB" + pack_bytes(version, uint16_t{with_zstd}) + sizes + pack_bytes(0UL) + content;
}

inline std::string make_cuda_container(uint16_t kind, uint32_t architecture) {
  const std::string entry = pack_bytes(kind, uint16_t{0}, 32U, 8U, 0UL, 0UL, architecture, 0UL);
  return pack_bytes(0xba55ed50U, uint16_t{1}, uint16_t{16}, entry.size()) + entry;
}

inline std::string make_hip_section() {
  const std::string padding(100, '\0');
  return make_compressed_bundle(make_offload_bundle("gfx900"), 1, false) + padding +
         make_offload_bundle("gfx90a:xnack-") + padding +
         make_compressed_bundle(make_offload_bundle("gfx942"), 2, true) +
         make_compressed_bundle(make_offload_bundle("gfx1100"), 3, true);
}

inline std::string make_cuda_section() {
  return make_cuda_container(2, 80) + make_cuda_container(1, 90);
}

}  // namespace hangtrap::fuzz
