#include "reports/bundle/zip.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <ctime>
#include <memory>

#include "os/files/file_io.hpp"

namespace hangtrap::reports {
namespace {

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

constexpr size_t max_zip_size = 100 * os::MiB;
constexpr size_t max_zip_entry_size = 256 * os::MiB;

void check_archive_status(const ArchiveHandle& zip, la_ssize_t status, std::string_view error_prefix) {
  const char* cause = archive_error_string(zip.get());
  if (status < 0)
    throw std::runtime_error(
        fmt::format("{}: {}", error_prefix, cause != nullptr ? cause : "the data is truncated"));
}

}  // namespace

std::string create_zip(std::span<const NamedFile> files) {
  constexpr std::string_view error_prefix = "cannot create the zip";
  std::string bytes;
  const ArchiveHandle zip(archive_write_new(), archive_write_free);
  archive_write_set_format_zip(zip.get());
  archive_write_set_bytes_in_last_block(zip.get(), 1);
  archive_write_set_options(zip.get(), "compression-level=4");
  const auto append = [](archive*, void* destination, const void* data, size_t size) {
    static_cast<std::string*>(destination)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  };
  check_archive_status(zip, archive_write_open(zip.get(), &bytes, nullptr, append, nullptr), error_prefix);
  for (const NamedFile& file : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), fmt::format("{}{}", bundle_root_directory, file.name).c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | (file.is_executable ? 0755 : 0644));
    archive_entry_set_size(entry.get(), std::ssize(file.content));
    archive_entry_set_mtime(entry.get(), std::time(nullptr), 0);
    check_archive_status(zip, archive_write_header(zip.get(), entry.get()), error_prefix);
    check_archive_status(zip, archive_write_data(zip.get(), file.content.data(), file.content.size()),
                         error_prefix);
  }
  check_archive_status(zip, archive_write_close(zip.get()), error_prefix);
  return bytes;
}

void read_zip(const std::string& path,
              const std::function<void(const std::string& name, std::string content)>& visit) {
  const std::string bytes = os::read_whole_file(path, max_zip_size);
  const std::string error_prefix =
      path + (bytes.starts_with("PK") ? " is a damaged zip" : " is neither a directory nor a zip");
  const ArchiveHandle zip(archive_read_new(), archive_read_free);
  archive_read_support_format_zip_seekable(zip.get());
  check_archive_status(zip, archive_read_open_memory(zip.get(), bytes.data(), bytes.size()), error_prefix);
  size_t uncompressed_size = 0;
  archive_entry* entry = nullptr;
  for (size_t entry_count = 0;; ++entry_count) {
    const int status = archive_read_next_header(zip.get(), &entry);
    if (status == ARCHIVE_EOF) return;
    if (status != ARCHIVE_WARN) check_archive_status(zip, status, error_prefix);
    const std::string name = archive_entry_pathname(entry) != nullptr ? archive_entry_pathname(entry) : "";
    if (name.starts_with('/') || ('/' + name + '/').find("/../") != std::string::npos ||
        archive_entry_symlink(entry) != nullptr)
      throw std::runtime_error(fmt::format("{} is rejected: '{}' points outside the bundle", path, name));
    const auto size = static_cast<size_t>(archive_entry_size(entry));
    if (size > max_zip_entry_size || (uncompressed_size += size) > max_uncompressed_size ||
        entry_count == max_zip_file_count)
      throw std::runtime_error(
          path + " is too large: a bundle unpacks to at most 256 MiB per file, and 1 GiB in 20000 files");
    if (!name.starts_with(bundle_root_directory) || name.ends_with('/')) continue;
    std::string content(size + 1, '\0');
    const la_ssize_t bytes_read = archive_read_data(zip.get(), content.data(), content.size());
    check_archive_status(zip, bytes_read, error_prefix);
    if (static_cast<size_t>(bytes_read) != size)
      throw std::runtime_error(fmt::format("{}: {} does not match its declared size", error_prefix, name));
    content.pop_back();
    visit(name.substr(bundle_root_directory.size()), std::move(content));
  }
}

}  // namespace hangtrap::reports
