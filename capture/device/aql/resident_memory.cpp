#include "capture/device/aql/resident_memory.hpp"

#include "os/files/file_io.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::capture {

ResidentMemory::ResidentMemory(symbolizer::ProcessImage process)
    : process_(std::move(process)), core_(symbolizer::get_core_memory(process_.memory)) {
  if (core_) return;
  if (auto file = os::open_for_reading(os::make_proc_path(process_.live_thread, "pagemap")))
    page_map_ = std::move(*file);
}

std::vector<uint64_t> ResidentMemory::list_resident_pages(uint64_t start, uint64_t end) const {
  if (core_) return core_->list_stored_pages(start, end);
  using symbolizer::page_size;
  constexpr uint64_t present_bit = uint64_t{1} << 63;
  std::vector<uint64_t> entries((end - start + page_size - 1) / page_size);
  // The kernel rejects a read that is not a whole number of entries, which os::read_at may attempt.
  if (::pread(page_map_.get(), entries.data(), entries.size() * sizeof(uint64_t),
              static_cast<off_t>(start / page_size * sizeof(uint64_t))) < 0)
    return {};
  std::vector<uint64_t> pages;
  for (size_t index = 0; index < entries.size(); ++index) {
    if ((entries[index] & present_bit) != 0) pages.push_back(start + index * page_size);
  }
  return pages;
}

os::Result<size_t> ResidentMemory::read_into(uint64_t address, std::span<char> buffer) const {
  const uint64_t first_page = address - address % symbolizer::page_size;
  uint64_t readable_end = first_page;
  while (readable_end <= address || readable_end - address < buffer.size()) {
    const os::Mapping* mapping = os::find_mapping(process_.maps, readable_end);
    if (mapping == nullptr || !mapping->readable || mapping->is_device()) break;
    const uint64_t end = std::min(mapping->end, address + buffer.size());
    for (const uint64_t page : list_resident_pages(readable_end, end)) {
      if (page == readable_end) readable_end += symbolizer::page_size;
    }
    if (readable_end < mapping->end) break;
  }
  if (readable_end <= address) return std::make_error_code(std::errc::bad_address);
  return process_.memory->read_into(address, buffer.first(std::min(buffer.size(), readable_end - address)));
}

}  // namespace hangtrap::capture
