#include "capture/device/aql/aql_discovery.hpp"

#include <set>

#include "capture/device/aql/aql_queue_reader.hpp"
#include "os/files/file_io.hpp"
#include "symbolizer/memory_page_cache.hpp"

namespace hangtrap::capture {
namespace {

/// ROCr allocates each queue descriptor, and each block of signals, as a small mapping between guard pages.
/// Those mappings are also DONTFORK, but smaps, which shows that, walks all page tables of the process.
constexpr uint64_t max_searched_mapping_size = 2 * os::MiB;
constexpr size_t max_searched_page_count = 32 * 1024;
constexpr size_t max_aql_queue_count = 1024;

/// Smallest first.
std::vector<const os::Mapping*> list_searched_mappings(const std::vector<os::Mapping>& maps) {
  const auto get_size = [](const os::Mapping* mapping) { return mapping->end - mapping->start; };
  std::vector<const os::Mapping*> mappings;
  for (const os::Mapping& mapping : maps) {
    if (mapping.readable && mapping.path.empty() && get_size(&mapping) <= max_searched_mapping_size)
      mappings.push_back(&mapping);
  }
  std::ranges::stable_sort(mappings, {}, get_size);
  return mappings;
}

/// Adds the page's own address if it starts like a queue descriptor, and the queue of each doorbell signal.
/// Only a doorbell reveals a descriptor that is in a device mapping.
void add_queue_candidates(std::string_view page, uint64_t address, std::set<uint64_t>& candidates) {
  using symbolizer::read_at_offset;
  if (const auto queue = read_at_offset<aql::QueueDescriptor>(page); queue && is_valid_descriptor(*queue))
    candidates.insert(address);
  for (size_t offset = 0; const auto signal = read_at_offset<aql::Signal>(page, offset);
       offset += sizeof(aql::Signal)) {
    if (is_doorbell(*signal) && signal->queue_address % symbolizer::page_size == 0)
      candidates.insert(signal->queue_address);
  }
}

}  // namespace

std::vector<uint64_t> find_aql_queues(const ResidentMemory& memory,
                                      std::vector<MissingEvidence>& missing_evidence) {
  if (!memory.has_page_map()) {
    add_missing_evidence(missing_evidence, {"AQL queues", "/proc/PID/pagemap cannot be read"});
    return {};
  }
  std::set<uint64_t> candidates;
  size_t page_count = 0;
  bool is_truncated = false;
  for (const os::Mapping* mapping : list_searched_mappings(memory.get_maps())) {
    is_truncated = page_count >= max_searched_page_count;
    if (is_truncated) break;
    for (const uint64_t page : memory.list_resident_pages(mapping->start, mapping->end)) {
      add_queue_candidates(memory.read_bytes(page, symbolizer::page_size), page, candidates);
      ++page_count;
    }
  }
  std::vector<uint64_t> addresses;
  for (const uint64_t address : candidates) {
    const os::Mapping* mapping = os::find_mapping(memory.get_maps(), address);
    if (mapping != nullptr && mapping->readable && mapping->is_device()) {
      add_missing_evidence(
          missing_evidence,
          {.item = "some AQL queues",
           .reason = "they are in the driver's memory, as on gfx11 and later, where a read can block",
           .location = mapping->path});
    } else if (read_queue_descriptor(memory, address)) {
      addresses.push_back(address);
    }
  }
  if (is_truncated || addresses.size() > max_aql_queue_count)
    add_missing_evidence(missing_evidence,
                         {"possibly some AQL queues", "the search ends after 128 MiB or 1,024 queues"});
  addresses.resize(std::min(addresses.size(), max_aql_queue_count));
  return addresses;
}

}  // namespace hangtrap::capture
