#include "symbolizer/core/core_memory.hpp"

#include "symbolizer/elf/module_loading.hpp"

namespace hangtrap::symbolizer {
namespace {

/// Returns the loadable segment whose pages contain the link-time `address`, or null.
const Elf64_Phdr* find_loaded_segment(const std::vector<Elf64_Phdr>& segments, uint64_t address) {
  const auto found = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
    const uint64_t padding_size = segment.p_vaddr % page_size;
    return segment.p_type == PT_LOAD && address / page_size * page_size - (segment.p_vaddr - padding_size) <
                                            segment.p_memsz + padding_size;
  });
  return found != segments.end() ? &*found : nullptr;
}

/// lld starts several segments of a small module in the first page of its file.
bool continues_module(const CoreModule& module, const os::Mapping& mapping) {
  const os::Mapping& previous = module.mappings.back();
  return mapping.file_offset != 0 || (previous.end == mapping.start && previous.file_offset == 0 &&
                                      previous.end - previous.start == page_size);
}

}  // namespace

CoreMemory::CoreMemory(os::FileDescriptor file, Timestamp dump_time,
                       std::shared_ptr<const ModuleFinder> finder)
    : file_(std::move(file)),
      dump_time_(dump_time),
      finder_(std::move(finder)),
      contents_(parse_core_contents(file_.get())),
      maps_(std::exchange(contents_.mappings, {})) {
  if (!contents_.is_saved_by_hangtrap) build_maps();
  group_modules();
  complete_file_mappings();
}

void CoreMemory::build_maps() {
  const uint64_t vdso_address = contents_.get_auxiliary_value(AT_SYSINFO_EHDR);
  std::vector<os::Mapping> anonymous_mappings;
  for (const CoreSegment& segment : contents_.segments) {
    const auto next = std::ranges::upper_bound(maps_, segment.start, {}, &os::Mapping::end);
    if (next != maps_.end() && next->start < segment.end) continue;
    anonymous_mappings.push_back(
        {.start = segment.start, .end = segment.end, .path = segment.start == vdso_address ? "[vdso]" : ""});
  }
  std::ranges::move(anonymous_mappings, std::back_inserter(maps_));
  std::ranges::sort(maps_, {}, &os::Mapping::start);
  for (os::Mapping& mapping : maps_) {
    const CoreSegment* segment = find_segment(mapping.start);
    mapping.readable = segment == nullptr || segment->is_readable;
    mapping.executable = segment != nullptr && segment->is_executable;
  }
}

void CoreMemory::group_modules() {
  std::map<std::string_view, ModuleState*> last_modules;
  for (const os::Mapping& mapping : maps_) {
    if (!mapping.path.starts_with('/') || mapping.is_device()) continue;
    ModuleState*& state = last_modules[mapping.path];
    if (state == nullptr || !continues_module(state->module, mapping)) state = &modules_.emplace_back();
    state->module.mappings.push_back(mapping);
    modules_by_mapping_[mapping.start] = state;
  }
  for (ModuleState& state : modules_) read_module_identity(state.module);
}

void CoreMemory::read_module_identity(CoreModule& module) const {
  const auto read_stored_bytes = [&](uint64_t address, uint64_t size) {
    std::string bytes(std::min(size, page_size), '\0');
    bytes.resize(read_from_core(address, bytes));
    return bytes;
  };
  if (module.mappings.front().file_offset != 0) return;
  std::string first_page = read_stored_bytes(module.mappings.front().start, page_size);
  if (first_page.size() != page_size || !first_page.starts_with(ELFMAG)) return;
  module.first_page = std::move(first_page);
  const std::vector<Elf64_Phdr> segments = parse_program_headers(module.first_page);
  const uint64_t bias = compute_module_bias(module, segments);
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_NOTE && module.build_id.empty())
      module.build_id = parse_build_id(read_stored_bytes(bias + segment.p_vaddr, segment.p_filesz));
  }
}

void CoreMemory::complete_file_mappings() {
  // coredump_filter can exclude all ELF headers. Otherwise a file without one is no module, and is not
  // opened.
  const bool has_elf_headers = std::ranges::any_of(
      modules_, [](const ModuleState& state) { return !state.module.first_page.empty(); });
  for (os::Mapping& mapping : maps_) {
    const ModuleState* state = find_module_state(mapping.start);
    if (state == nullptr) continue;
    const CoreModule& module = state->module;
    mapping.inode = module.first_page.empty() ? static_cast<uint64_t>(file_.get())
                                              : std::hash<std::string>()(module.first_page);
    if (contents_.is_saved_by_hangtrap || find_segment(mapping.start) != nullptr) continue;
    // gcore has no segment, and so no permissions, for a mapping that it does not dump.
    const std::vector<Elf64_Phdr> segments = has_elf_headers ? parse_program_headers(module.first_page)
                                                             : find_module_file(mapping.start)->segments;
    const Elf64_Phdr* segment =
        find_loaded_segment(segments, mapping.start - compute_module_bias(module, segments));
    mapping.executable = segment != nullptr && (segment->p_flags & PF_X) != 0;
  }
}

const CoreSegment* CoreMemory::find_segment(uint64_t address) const {
  const auto found = std::ranges::upper_bound(contents_.segments, address, {}, &CoreSegment::end);
  return found != contents_.segments.end() && found->start <= address ? &*found : nullptr;
}

const CoreMemory::ModuleState* CoreMemory::find_module_state(uint64_t address) const {
  const os::Mapping* mapping = os::find_mapping(maps_, address);
  const auto found =
      mapping != nullptr ? modules_by_mapping_.find(mapping->start) : modules_by_mapping_.end();
  return found != modules_by_mapping_.end() ? found->second : nullptr;
}

const ModuleMatch* CoreMemory::find_module_file(uint64_t address) const {
  const ModuleState* state = find_module_state(address);
  if (state == nullptr) return nullptr;
  std::call_once(state->is_searched, [&] { state->match = finder_->find_module(state->module, dump_time_); });
  return &state->match;
}

std::string CoreMemory::resolve_path(const std::string& path) const {
  for (const ModuleState& state : modules_) {
    const os::Mapping& first = state.module.mappings.front();
    if (first.path == path && !state.module.first_page.empty()) return find_module_file(first.start)->path;
  }
  return finder_->find_unmodified_file(path, dump_time_);
}

size_t CoreMemory::read_from_core(uint64_t address, std::span<char> buffer) const {
  const CoreSegment* segment = find_segment(address);
  if (segment == nullptr) return 0;
  const uint64_t offset = address - segment->start;
  if (offset < segment->stored_size) {
    const ssize_t byte_count =
        ::pread(file_.get(), buffer.data(), std::min(buffer.size(), segment->stored_size - offset),
                static_cast<off_t>(segment->file_offset + offset));
    return static_cast<size_t>(std::max<ssize_t>(byte_count, 0));
  }
  // The kernel's empty segments can also be MADV_DONTDUMP memory, whose content is unknown.
  if (!contents_.is_saved_by_hangtrap || segment->dumped_size != 0 || find_module_state(address) != nullptr)
    return 0;
  const std::span<char> zeros = buffer.first(std::min(buffer.size(), segment->end - address));
  std::ranges::fill(zeros, '\0');
  return zeros.size();
}

size_t CoreMemory::read_from_module(uint64_t address, std::span<char> buffer) const {
  const ModuleState* state = find_module_state(address);
  if (state == nullptr) return 0;
  const CoreModule& module = state->module;
  // The first page has the build id, which must not be taken from a file that only seems to match.
  if (address - module.mappings.front().start < page_size) return 0;
  const ModuleMatch& match = *find_module_file(address);
  const Elf64_Phdr* segment =
      find_loaded_segment(match.segments, address - compute_module_bias(module, match.segments));
  if (segment == nullptr || (segment->p_flags & PF_W) != 0) return 0;
  const os::Mapping& mapping = *os::find_mapping(maps_, address);
  return slice_bytes(match.file->get_bytes(), mapping.file_offset + (address - mapping.start),
                     mapping.end - address)
      .copy(buffer.data(), buffer.size());
}

os::Result<size_t> CoreMemory::read_into(uint64_t address, std::span<char> buffer) const {
  size_t total_count = 0;
  while (total_count < buffer.size()) {
    size_t byte_count = read_from_core(address + total_count, buffer.subspan(total_count));
    if (byte_count == 0) byte_count = read_from_module(address + total_count, buffer.subspan(total_count));
    if (byte_count == 0) break;
    total_count += byte_count;
  }
  if (total_count == 0 && !buffer.empty()) return std::make_error_code(std::errc::bad_address);
  return total_count;
}

std::vector<uint64_t> CoreMemory::list_stored_pages(uint64_t start, uint64_t end) const {
  std::vector<uint64_t> pages;
  for (uint64_t page = start; page < end; page += page_size) {
    if (const CoreSegment* segment = find_segment(page);
        segment != nullptr && page - segment->start < segment->stored_size)
      pages.push_back(page);
  }
  return pages;
}

}  // namespace hangtrap::symbolizer
