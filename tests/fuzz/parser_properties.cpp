#include "tests/fuzz/parser_properties.hpp"

#include <algorithm>
#include <filesystem>

#include "os/files/file_io.hpp"

namespace hangtrap::fuzz {

bool is_terminal_safe(std::string_view text) {
  return std::ranges::none_of(text, [](unsigned char character) {
    return (character < ' ' && character != '\n' && character != '\t') || character == 0x7f;
  });
}

std::string write_scratch_file(const std::string& name, std::string_view content) {
  std::string path = "scratch/" + name;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  // Removes the file first, because replacing it would make ext4 flush it to disk.
  std::filesystem::remove(path);
  os::write_all(os::create_new_file(path).get(), content, path);
  return path;
}

}  // namespace hangtrap::fuzz
