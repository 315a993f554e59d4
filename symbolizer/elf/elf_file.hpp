#pragma once

#include <elf.h>

#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "os/files/file_descriptor.hpp"

struct Elf;

namespace hangtrap::symbolizer {

/// Returns the value at `offset`, or nullopt if it extends past the end of `bytes`.
template <class T>
std::optional<T> read_at_offset(std::string_view bytes, uint64_t offset = 0) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

/// Like substr, but empty past the end.
inline std::string_view slice_bytes(std::string_view bytes, uint64_t offset,
                                    uint64_t size = std::string_view::npos) {
  return offset <= bytes.size() ? bytes.substr(offset, size) : std::string_view();
}

inline std::string_view read_c_string(std::string_view bytes, uint64_t offset = 0) {
  const std::string_view rest = slice_bytes(bytes, offset);
  return rest.substr(0, rest.find('\0'));
}

/// Zero-filled memory whose pages are allocated on the first write.
class AnonymousMapping {
 public:
  explicit AnonymousMapping(size_t size);
  char* data() const { return memory_.get(); }
  size_t size() const { return size_; }

 private:
  std::shared_ptr<char> memory_;
  size_t size_;
};

struct ElfSection {
  std::string_view name;
  Elf64_Shdr header;
  std::string_view bytes;
};

/// A 64-bit ELF file, read lazily: any access to its bytes can block on its file system.
class ElfFile {
 public:
  /// Returns null if `path` is not a readable 64-bit ELF file.
  static std::shared_ptr<ElfFile> open(const std::string& path);
  static std::shared_ptr<ElfFile> from_memory(AnonymousMapping image);
  ElfFile() = default;
  ElfFile(const ElfFile&) = delete;
  ~ElfFile();

  Elf* get_handle() const { return handle_; }
  std::string_view get_bytes() const { return bytes_; }
  const std::vector<ElfSection>& get_sections() const { return sections_; }
  const ElfSection* find_section(std::string_view name) const;
  const Elf64_Phdr* find_segment(uint32_t type) const;
  /// Returns the bytes from link-time `address` to the end of its segment. Ignores writable segments unless
  /// `include_writable` is set.
  std::string_view get_bytes_at(uint64_t address, bool include_writable = true) const;
  bool contains_address(uint64_t address) const;
  std::string get_build_id() const;
  uint64_t get_inode() const { return inode_; }
  /// A file that was overwritten in place must not be read again: its mapping may extend past its end.
  bool is_unchanged() const;

 private:
  bool parse_headers();

  os::FileDescriptor file_;
  std::optional<AnonymousMapping> image_;
  Elf* handle_ = nullptr;
  std::string_view bytes_;
  std::vector<Elf64_Phdr> segments_;
  std::vector<ElfSection> sections_;
  uint64_t inode_ = 0;
  timespec modified_{};
};

/// Returns the build id in hexadecimal from the content of a note segment, or "" if there is none.
std::string parse_build_id(std::string_view notes);
std::string format_hex(std::string_view bytes);

}  // namespace hangtrap::symbolizer
