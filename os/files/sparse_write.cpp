#include "os/files/sparse_write.hpp"

#include <cstring>

#include "os/files/file_io.hpp"

namespace hangtrap::os {
namespace {

constexpr size_t sparse_block_size = 4 * KiB;

bool starts_with_zero_block(std::string_view bytes) {
  static constexpr char zeros[sparse_block_size]{};
  return std::memcmp(bytes.data(), zeros, std::min(bytes.size(), sparse_block_size)) == 0;
}

}  // namespace

std::error_code write_at(int descriptor, uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::pwrite(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return get_last_error();
    bytes.remove_prefix(static_cast<size_t>(written));
    offset += static_cast<size_t>(written);
  }
  return {};
}

std::error_code write_sparse(int descriptor, uint64_t offset, std::string_view bytes) {
  for (size_t start = 0; start < bytes.size();) {
    size_t end = start;
    while (end < bytes.size() && !starts_with_zero_block(bytes.substr(end))) end += sparse_block_size;
    if (const std::error_code error = write_at(descriptor, offset + start, bytes.substr(start, end - start)))
      return error;
    start = end + sparse_block_size;
  }
  return {};
}

}  // namespace hangtrap::os
