#pragma once

#include "os/files/file_descriptor.hpp"
#include "symbolizer/core/core_memory.hpp"
#include "symbolizer/process_image.hpp"

namespace hangtrap::capture {

/// Reads only those pages of a live process that are in RAM and in no device mapping. Reading any other page
/// could wait for a file system or a driver, or migrate the page from the GPU. Of a core, it reads the
/// pages that the file stores.
class ResidentMemory final : public os::ProcessMemory {
 public:
  /// `process.memory` must not be null.
  explicit ResidentMemory(symbolizer::ProcessImage process);

  os::Result<size_t> read_into(uint64_t address, std::span<char> buffer) const override;

  /// Returns the addresses of the resident pages from the page-aligned `start` to `end`.
  std::vector<uint64_t> list_resident_pages(uint64_t start, uint64_t end) const;
  /// Without /proc/PID/pagemap, no page counts as resident.
  bool has_page_map() const { return core_ || page_map_; }
  const std::vector<os::Mapping>& get_maps() const { return process_.maps; }

 private:
  symbolizer::ProcessImage process_;
  std::shared_ptr<const symbolizer::CoreMemory> core_;
  os::FileDescriptor page_map_;
};

}  // namespace hangtrap::capture
