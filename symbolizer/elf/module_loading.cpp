#include "symbolizer/elf/module_loading.hpp"

#include <sys/mman.h>

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"
#include "symbolizer/core/core_memory.hpp"

namespace hangtrap::symbolizer {
namespace {

constexpr Duration module_open_timeout = 500ms;
constexpr uint64_t max_rebuilt_module_size = 1024 * os::MiB;

std::optional<uint64_t> compute_load_bias(const std::vector<Elf64_Phdr>& segments, const os::Mapping& code) {
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
        segment.p_offset - segment.p_offset % page_size <= code.file_offset &&
        code.file_offset < segment.p_offset + segment.p_filesz) {
      return code.start - code.file_offset + segment.p_offset - segment.p_vaddr;
    }
  }
  return std::nullopt;
}

std::shared_ptr<ElfFile> open_mapped_file(pid_t thread, const os::Mapping& code,
                                          const std::optional<MappedHeaders>& headers) {
  const auto is_mapped_file = [&](const ElfFile& file) {
    if (!headers) return file.get_inode() == code.inode;
    if (!headers->build_id.empty()) return file.get_build_id() == headers->build_id;
    return (!code.deleted || file.get_inode() == code.inode) &&
           slice_bytes(file.get_bytes(), 0, 1024) == slice_bytes(headers->first_page, 0, 1024);
  };
  std::vector<std::string> paths{os::make_proc_path(thread, "root") + code.path, code.path,
                                 os::make_proc_path(thread, "exe")};
  // map_files takes the mmap lock, which is known to be free only if the headers could be read.
  if (headers)
    paths.push_back(os::make_proc_path(thread, fmt::format("map_files/{:x}-{:x}", code.start, code.end)));
  for (const std::string& path : paths) {
    if (auto file = ElfFile::open(path); file && is_mapped_file(*file)) return file;
  }
  return nullptr;
}

/// Returns a private mapping of the file, whose headers show no sections, symbols or build id.
std::shared_ptr<ElfFile> open_without_names(const ModuleMatch& match) {
  const auto file = os::open_regular_file(match.path);
  const AnonymousMapping image(match.file->get_bytes().size());
  if (!file || !match.file->is_unchanged() ||
      ::mmap(image.data(), image.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file->get(), 0) ==
          MAP_FAILED)
    return nullptr;
  auto* header = reinterpret_cast<Elf64_Ehdr*>(image.data());
  header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
  for (size_t index = 0; index < match.segments.size(); ++index) {
    if (match.segments[index].p_type == PT_DYNAMIC || match.segments[index].p_type == PT_NOTE)
      std::memset(image.data() + header->e_phoff + index * sizeof(Elf64_Phdr), 0, sizeof(Elf64_Phdr));
  }
  return ElfFile::from_memory(image);
}

std::shared_ptr<ElfFile> open_core_module(const CoreMemory& core, const os::Mapping& code) {
  const ModuleMatch* match = core.find_module_file(code.start);
  if (match == nullptr || !match->file) return nullptr;
  return match->is_only_for_unwinding ? open_without_names(*match) : ElfFile::open(match->path);
}

std::shared_ptr<ElfFile> rebuild_from_memory(const os::ProcessMemory& memory, const MappedHeaders& headers) {
  uint64_t size = sizeof(Elf64_Ehdr);
  for (const Elf64_Phdr& segment : headers.segments) {
    if (segment.p_offset > max_rebuilt_module_size || segment.p_filesz > max_rebuilt_module_size)
      return nullptr;
    size = std::max(size, segment.p_offset + segment.p_filesz);
  }
  const AnonymousMapping image(size);
  for (const Elf64_Phdr& segment : headers.segments) {
    if (segment.p_type != PT_DYNAMIC && (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0))
      continue;
    if (!memory.read_into(headers.bias + segment.p_vaddr,
                          {image.data() + segment.p_offset, segment.p_filesz}))
      return nullptr;
  }
  // Section headers are not loaded.
  auto* header = reinterpret_cast<Elf64_Ehdr*>(image.data());
  header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
  return ElfFile::from_memory(image);
}

}  // namespace

std::vector<Elf64_Phdr> parse_program_headers(std::string_view start) {
  const auto header = read_at_offset<Elf64_Ehdr>(start);
  if (!header || !start.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64) return {};
  std::vector<Elf64_Phdr> segments;
  for (uint64_t index = 0; index < header->e_phnum; ++index) {
    if (const auto segment =
            read_at_offset<Elf64_Phdr>(start, header->e_phoff + index * sizeof(Elf64_Phdr))) {
      segments.push_back(*segment);
    }
  }
  return segments;
}

std::optional<MappedHeaders> read_mapped_headers(MemoryPageCache& memory,
                                                 const std::vector<os::Mapping>& maps,
                                                 const os::Mapping& code) {
  const os::Mapping* first = &code;
  while (first->file_offset != 0) {
    do {
      if (first == maps.data()) return std::nullopt;
      --first;
    } while (first->inode != code.inode || first->path != code.path);
  }
  MappedHeaders headers{memory.read_bytes(first->start, page_size)};
  headers.segments = parse_program_headers(headers.first_page);
  const auto bias = compute_load_bias(headers.segments, code);
  if (!bias) return std::nullopt;
  headers.bias = *bias;
  for (const Elf64_Phdr& segment : headers.segments) {
    if (segment.p_type != PT_NOTE || !headers.build_id.empty()) continue;
    headers.build_id =
        parse_build_id(memory.read_bytes(*bias + segment.p_vaddr, std::min(segment.p_filesz, page_size)));
  }
  return headers;
}

std::optional<uint64_t> compute_load_bias(const ElfFile& file, const os::Mapping& code) {
  return compute_load_bias(parse_program_headers(file.get_bytes()), code);
}

std::shared_ptr<ModuleFile> load_module(const ProcessImage& process, const os::Mapping& code,
                                        const std::optional<MappedHeaders>& headers) {
  using Loaded = std::shared_ptr<ModuleFile>;
  if (code.path.starts_with('/')) {
    const auto opened = os::run_with_timeout(
        module_open_timeout,
        [thread = process.live_thread, core = get_core_memory(process.memory), code, headers]() -> Loaded {
          auto file = core ? open_core_module(*core, code) : open_mapped_file(thread, code, headers);
          return file ? std::make_shared<ModuleFile>(std::move(file), 0) : nullptr;
        });
    if (opened && *opened) return *opened;
  }
  if (!headers) return nullptr;
  return os::run_with_timeout(module_open_timeout,
                              [memory = process.memory, headers]() -> Loaded {
                                auto file = rebuild_from_memory(*memory, *headers);
                                return file ? std::make_shared<ModuleFile>(std::move(file), headers->bias)
                                            : nullptr;
                              })
      .value_or(nullptr);
}

}  // namespace hangtrap::symbolizer
