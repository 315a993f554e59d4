#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/files/file_descriptor.hpp"

namespace hangtrap::os {

constexpr size_t KiB = 1024;
constexpr size_t MiB = 1024 * KiB;

Result<FileDescriptor> open_for_reading(const std::string& path, int directory = AT_FDCWD);

/// Rejects any other file type without opening it: opening a device can wake a GPU, and opening a FIFO
/// blocks.
Result<FileDescriptor> open_regular_file(const std::string& path);

/// Reads at most `limit` bytes, starting at `offset`.
Result<std::string> read_at(int descriptor, uint64_t offset, size_t limit);
Result<std::string> read_file(const std::string& path, size_t limit = 64 * MiB, int directory = AT_FDCWD);
/// Throws std::system_error unless `path` is a regular file of at most `limit` bytes.
std::string read_whole_file(const std::string& path, size_t limit);
Result<std::string> read_link(const std::string& path);

/// Returns the sorted entry names of `directory`, or an empty list if it cannot be read.
std::vector<std::string> list_directory(const std::string& directory);
/// Returns the entry names of `directory` that are integers, in ascending order.
std::vector<int> list_numeric_entries(const std::string& directory);

/// The following functions throw std::system_error. Created files are readable only by their owner.
void write_all(int descriptor, std::string_view bytes, const std::string& name);
FileDescriptor create_new_file(const std::string& path);
/// Atomic: a reader sees either the old or the new content, never a partial file.
void replace_file(const std::string& path, std::string_view content);

/// Creates the first of the directories make_path(1), make_path(2), ... that does not exist, and returns its
/// path.
std::string create_numbered_directory(const std::function<std::string(unsigned)>& make_path);

/// Calls fsync on each file and directory in `paths` that exists.
void sync_paths(std::span<const std::string> paths);

inline bool is_out_of_space(std::error_code error) {
  return error.value() == ENOSPC || error.value() == EDQUOT || error.value() == EFBIG;
}

/// Returns the directory of the running executable, which also contains the helper programs.
std::string get_installation_directory();

}  // namespace hangtrap::os
