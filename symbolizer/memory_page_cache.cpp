#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::symbolizer {

const std::string& MemoryPageCache::get_page(uint64_t start) {
  const auto [entry, is_new] = pages_.try_emplace(start);
  if (!is_new || !process_.memory) return entry->second;
  const os::Mapping* mapping = os::find_mapping(process_.maps, start);
  if (mapping == nullptr || !mapping->readable || mapping->is_device()) return entry->second;
  entry->second = process_.memory->read_bytes(start, page_size);
  return entry->second;
}

std::string MemoryPageCache::read_bytes(uint64_t address, size_t size) {
  std::string result;
  while (result.size() < size) {
    const uint64_t next = address + result.size();
    const std::string_view part =
        slice_bytes(get_page(next - next % page_size), next % page_size, size - result.size());
    if (part.empty()) break;
    result.append(part);
  }
  return result;
}

}  // namespace hangtrap::symbolizer
