#include "capture/device/aql/kernel_names.hpp"

#include <link.h>

#include <climits>

#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"
#include "symbolizer/elf/symbol_table.hpp"

namespace hangtrap::capture {
namespace {

constexpr size_t max_code_object_count = 100'000;
constexpr uint64_t max_code_object_size = 2048 * os::MiB;
/// The symbols precede the constant data in their segment.
constexpr uint64_t max_copied_segment_size = 32 * os::MiB;
constexpr uint16_t max_code_object_segment_count = 16;

/// Returns the address of each code object's URI, by load address.
std::map<uint64_t, uint64_t> list_code_objects(const os::ProcessMemory& memory, uint64_t debug_address) {
  std::map<uint64_t, uint64_t> uri_addresses;
  std::set<uint64_t> visited;
  uint64_t address = memory.read_value<uint64_t>(debug_address + offsetof(r_debug, r_map)).value_or(0);
  while (address != 0 && visited.size() < max_code_object_count && visited.insert(address).second) {
    const auto entry = memory.read_value<link_map>(address);
    if (!entry) break;
    uri_addresses[entry->l_addr] = reinterpret_cast<uint64_t>(entry->l_name);
    address = reinterpret_cast<uint64_t>(entry->l_next);
  }
  return uri_addresses;
}

/// Copies the headers and the data segments, which have the dynamic symbols, and omits the machine code.
/// `read_range` takes an offset in the code object and a size.
std::shared_ptr<symbolizer::ElfFile> load_code_object(
    const std::function<std::string(uint64_t, size_t)>& read_range) {
  const auto header = symbolizer::read_at_offset<Elf64_Ehdr>(read_range(0, sizeof(Elf64_Ehdr)));
  if (!header || header->e_machine != EM_AMDGPU || header->e_phnum > max_code_object_segment_count)
    return nullptr;
  const std::string table = read_range(header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
  std::vector<std::pair<uint64_t, uint64_t>> ranges{{header->e_phoff, table.size()}};
  for (size_t offset = 0; const auto segment = symbolizer::read_at_offset<Elf64_Phdr>(table, offset);
       offset += sizeof(Elf64_Phdr)) {
    if (segment->p_type == PT_DYNAMIC || (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) == 0))
      ranges.emplace_back(segment->p_offset, std::min(segment->p_filesz, max_copied_segment_size));
  }
  uint64_t image_size = sizeof *header;
  for (const auto& [offset, size] : ranges) {
    if (offset > max_code_object_size) return nullptr;
    image_size = std::max(image_size, offset + size);
  }
  const symbolizer::AnonymousMapping image(image_size);
  for (const auto& [offset, size] : ranges) read_range(offset, size).copy(image.data() + offset, size);
  Elf64_Ehdr header_without_sections = *header;
  header_without_sections.e_shoff = header_without_sections.e_shnum = header_without_sections.e_shstrndx = 0;
  std::memcpy(image.data(), &header_without_sections, sizeof header_without_sections);
  return symbolizer::ElfFile::from_memory(image);
}

std::shared_ptr<symbolizer::ElfFile> open_code_object(const os::ProcessMemory& memory,
                                                      const PathResolver& resolve_path,
                                                      const CodeObjectLocation& location) {
  os::FileDescriptor file;
  if (!location.path.empty()) {
    auto opened = os::open_regular_file(resolve_path(location.path));
    if (!opened) return nullptr;
    file = std::move(*opened);
  }
  return load_code_object([&](uint64_t offset, size_t size) {
    const uint64_t end = location.size.value_or(max_code_object_size);
    size = std::min(size, end - std::min(end, offset));
    if (!file) return memory.read_bytes(location.offset + offset, size);
    auto bytes = os::read_at(file.get(), location.offset + offset, size);
    return bytes ? std::move(*bytes) : std::string();
  });
}

/// Returns the kernel whose descriptor is the demangled `symbol`, or "" for any other symbol.
std::string_view get_described_kernel(std::string_view symbol) {
  for (const std::string_view suffix : {".kd", " [clone .kd]"}) {
    if (symbol.ends_with(suffix)) return symbol.substr(0, symbol.size() - suffix.size());
  }
  return {};
}

}  // namespace

std::optional<CodeObjectLocation> parse_code_object_uri(std::string_view uri) {
  constexpr std::string_view file_scheme = "file://";
  const size_t range_start = std::min(uri.find_first_of("#?"), uri.size());
  CodeObjectLocation location;
  if (uri.starts_with("file:///")) {
    for (size_t index = file_scheme.size(); index < range_start; ++index) {
      const auto byte =
          uri[index] == '%' ? os::parse_integer<uint8_t>(uri.substr(index + 1, 2), 16) : std::nullopt;
      location.path += byte ? static_cast<char>(*byte) : uri[index];
      if (byte) index += 2;
    }
  } else if (!uri.starts_with("memory://")) {
    return std::nullopt;
  }
  for (std::string_view range = symbolizer::slice_bytes(uri, range_start + 1); !range.empty();) {
    std::string_view text = os::take_until(range, '&');
    const std::string_view key = os::take_until(text, '=');
    const auto value = os::parse_integer<uint64_t>(text, text.starts_with("0x") ? 16 : 10);
    if (!value) return std::nullopt;
    if (key == "offset") location.offset = *value;
    if (key == "size") location.size = value;
  }
  return location;
}

std::map<uint64_t, std::string> find_kernel_names(const os::ProcessMemory& memory, uint64_t debug_address,
                                                  const PathResolver& resolve_path,
                                                  const std::set<uint64_t>& kernel_objects) {
  const std::map<uint64_t, uint64_t> uri_addresses = list_code_objects(memory, debug_address);
  std::map<uint64_t, std::vector<symbolizer::SymbolQuery>> queries_by_load_address;
  for (const uint64_t address : kernel_objects) {
    const auto next = uri_addresses.upper_bound(address);
    if (next == uri_addresses.begin()) continue;
    const uint64_t load_address = std::prev(next)->first;
    queries_by_load_address[load_address].push_back({address - load_address});
  }
  std::map<uint64_t, std::string> names;
  for (const auto& [load_address, queries] : queries_by_load_address) {
    const auto location = parse_code_object_uri(
        symbolizer::read_c_string(memory.read_bytes(uri_addresses.at(load_address), PATH_MAX)));
    const auto file = location ? open_code_object(memory, resolve_path, *location) : nullptr;
    if (!file) continue;
    std::vector<symbolizer::Symbol> symbols(queries.size());
    symbolizer::SymbolTable::from_dynamic_segment(*file, 0).resolve_symbols(queries, symbols);
    for (size_t index = 0; index < queries.size(); ++index) {
      const std::string_view name = get_described_kernel(symbols[index].name);
      if (!name.empty() && symbols[index].start == queries[index].address)
        names[load_address + queries[index].address] = name;
    }
  }
  return names;
}

}  // namespace hangtrap::capture
