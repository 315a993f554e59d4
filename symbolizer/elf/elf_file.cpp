#include "symbolizer/elf/elf_file.hpp"

#include <fmt/format.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "os/files/file_io.hpp"

namespace hangtrap::symbolizer {
namespace {

[[maybe_unused]] const unsigned libelf_ready = elf_version(EV_CURRENT);

}  // namespace

AnonymousMapping::AnonymousMapping(size_t size) : size_(std::max<size_t>(size, 1)) {
  void* memory =
      ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  memory_.reset(static_cast<char*>(memory), [length = size_](char* start) { ::munmap(start, length); });
}

std::shared_ptr<ElfFile> ElfFile::open(const std::string& path) {
  auto opened = os::open_regular_file(path);
  struct stat status {};
  if (!opened || ::fstat(opened->get(), &status) != 0) return nullptr;
  auto file = std::make_shared<ElfFile>();
  file->file_ = std::move(*opened);
  file->inode_ = status.st_ino;
  file->modified_ = status.st_mtim;
  file->handle_ = elf_begin(file->file_.get(), ELF_C_READ_MMAP, nullptr);
  return file->parse_headers() ? file : nullptr;
}

std::shared_ptr<ElfFile> ElfFile::from_memory(AnonymousMapping image) {
  auto file = std::make_shared<ElfFile>();
  file->handle_ = elf_memory(image.data(), image.size());
  file->image_ = std::move(image);
  return file->parse_headers() ? file : nullptr;
}

ElfFile::~ElfFile() {
  elf_end(handle_);
}

bool ElfFile::parse_headers() {
  if (handle_ == nullptr || gelf_getclass(handle_) != ELFCLASS64) return false;
  size_t size = 0;
  const char* start = elf_rawfile(handle_, &size);
  bytes_ = {start, start != nullptr ? size : 0};
  for (GElf_Phdr header; gelf_getphdr(handle_, static_cast<int>(segments_.size()), &header) != nullptr;) {
    segments_.push_back(header);
  }
  size_t names = 0;
  elf_getshdrstrndx(handle_, &names);
  for (GElf_Shdr header; gelf_getshdr(elf_getscn(handle_, sections_.size()), &header) != nullptr;) {
    const char* name = elf_strptr(handle_, names, header.sh_name);
    sections_.push_back(
        {name != nullptr ? name : "", header,
         header.sh_type == SHT_NOBITS ? "" : slice_bytes(bytes_, header.sh_offset, header.sh_size)});
  }
  return true;
}

const ElfSection* ElfFile::find_section(std::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &ElfSection::name);
  return found != sections_.end() && !found->bytes.empty() ? &*found : nullptr;
}

const Elf64_Phdr* ElfFile::find_segment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &Elf64_Phdr::p_type);
  return found != segments_.end() ? &*found : nullptr;
}

std::string_view ElfFile::get_bytes_at(uint64_t address, bool include_writable) const {
  for (const Elf64_Phdr& program_header : segments_) {
    if (program_header.p_type != PT_LOAD || address - program_header.p_vaddr >= program_header.p_filesz)
      continue;
    if ((program_header.p_flags & PF_W) != 0 && !include_writable) break;
    return slice_bytes(slice_bytes(bytes_, program_header.p_offset, program_header.p_filesz),
                       address - program_header.p_vaddr);
  }
  return {};
}

bool ElfFile::contains_address(uint64_t address) const {
  return std::ranges::any_of(segments_, [&](const Elf64_Phdr& program_header) {
    return program_header.p_type == PT_LOAD && address - program_header.p_vaddr < program_header.p_memsz;
  });
}

std::string ElfFile::get_build_id() const {
  if (const ElfSection* note = find_section(".note.gnu.build-id")) return parse_build_id(note->bytes);
  for (const Elf64_Phdr& program_header : segments_) {
    if (program_header.p_type != PT_NOTE) continue;
    if (std::string id =
            parse_build_id(slice_bytes(bytes_, program_header.p_offset, program_header.p_filesz));
        !id.empty())
      return id;
  }
  return {};
}

bool ElfFile::is_unchanged() const {
  struct stat status {};
  return !file_ ||
         (::fstat(file_.get(), &status) == 0 && static_cast<size_t>(status.st_size) == bytes_.size() &&
          status.st_mtim.tv_sec == modified_.tv_sec && status.st_mtim.tv_nsec == modified_.tv_nsec);
}

std::string parse_build_id(std::string_view notes) {
  const auto pad_size = [](uint64_t size) { return (size + 3) & ~uint64_t{3}; };
  while (const auto note = read_at_offset<Elf64_Nhdr>(notes)) {
    const uint64_t content = sizeof *note + pad_size(note->n_namesz);
    if (note->n_type == NT_GNU_BUILD_ID && read_c_string(notes, sizeof *note) == "GNU") {
      return format_hex(slice_bytes(notes, content, std::min(note->n_descsz, 64U)));
    }
    notes = slice_bytes(notes, content + pad_size(note->n_descsz));
  }
  return {};
}

std::string format_hex(std::string_view bytes) {
  const std::span digits(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  return fmt::format("{:02x}", fmt::join(digits, ""));
}

}  // namespace hangtrap::symbolizer
