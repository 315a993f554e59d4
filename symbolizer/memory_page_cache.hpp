#pragma once

#include <unordered_map>

#include "symbolizer/elf/elf_file.hpp"
#include "symbolizer/process_image.hpp"

namespace hangtrap::symbolizer {

constexpr uint64_t page_size = 4096;

/// A page cache over a process's os::ProcessMemory. Each page is read once; device memory is never read.
class MemoryPageCache {
 public:
  explicit MemoryPageCache(const ProcessImage& process) : process_(process) {}

  /// The result is shorter than `size` if the rest cannot be read.
  std::string read_bytes(uint64_t address, size_t size);

  template <class T = uint64_t>
  std::optional<T> read_value(uint64_t address) {
    return read_at_offset<T>(read_bytes(address, sizeof(T)));
  }

 private:
  const std::string& get_page(uint64_t start);

  const ProcessImage& process_;
  std::unordered_map<uint64_t, std::string> pages_;
};

}  // namespace hangtrap::symbolizer
