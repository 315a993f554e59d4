#include "os/files/file_io.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <memory>

#include "os/files/bounded_write.hpp"
#include "os/files/temporary_files.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::os {
namespace {

template <class Visit>
void for_each_directory_entry(const std::string& directory, Visit visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(directory.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) visit(entry->d_name);
}

}  // namespace

Result<FileDescriptor> open_for_reading(const std::string& path, int directory) {
  FileDescriptor file(::openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) return get_last_error();
  return file;
}

Result<FileDescriptor> open_regular_file(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return get_last_error();
  if (!S_ISREG(status.st_mode)) return std::make_error_code(std::errc::invalid_argument);
  return open_for_reading(path);
}

Result<std::string> read_at(int descriptor, uint64_t offset, size_t limit) {
  std::string content;
  char chunk[16 * KiB];
  while (content.size() < limit) {
    const size_t requested_size = std::min(sizeof chunk, limit - content.size());
    const ssize_t read_size =
        ::pread(descriptor, chunk, requested_size, static_cast<off_t>(offset + content.size()));
    if (read_size < 0 && errno == EINTR) continue;
    if (read_size < 0 && content.empty()) return get_last_error();
    if (read_size <= 0) break;
    content.append(chunk, static_cast<size_t>(read_size));
  }
  return content;
}

Result<std::string> read_file(const std::string& path, size_t limit, int directory) {
  const auto file = open_for_reading(path, directory);
  if (!file) return file.error();
  return read_at(file->get(), 0, limit);
}

std::string read_whole_file(const std::string& path, size_t limit) {
  const auto file = open_regular_file(path);
  if (!file && file.error() == std::errc::invalid_argument)
    throw std::system_error(file.error(), path + " is not a regular file");
  if (struct stat status{};
      file && ::fstat(file->get(), &status) == 0 && static_cast<size_t>(status.st_size) > limit)
    throw std::system_error(std::make_error_code(std::errc::file_too_large),
                            path + " has more than " + std::to_string(limit / MiB) + " MiB");
  auto text = file ? read_at(file->get(), 0, limit) : file.error();
  if (!text) throw std::system_error(text.error(), "cannot read " + path);
  return std::move(*text);
}

Result<std::string> read_link(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t length = ::readlink(path.c_str(), target, sizeof target);
  if (length < 0) return get_last_error();
  return std::string(target, static_cast<size_t>(length));
}

std::vector<std::string> list_directory(const std::string& directory) {
  std::vector<std::string> names;
  for_each_directory_entry(directory, [&](std::string_view name) {
    if (name != "." && name != "..") names.emplace_back(name);
  });
  std::ranges::sort(names);
  return names;
}

std::vector<int> list_numeric_entries(const std::string& directory) {
  std::vector<int> numbers;
  for_each_directory_entry(directory, [&](std::string_view name) {
    if (const auto number = parse_integer<int>(name)) numbers.push_back(*number);
  });
  std::ranges::sort(numbers);
  return numbers;
}

void write_all(int descriptor, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    if (has_write_timed_out())
      throw std::system_error(EINTR, std::generic_category(), "cannot write " + name);
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw std::system_error(get_last_error(), "cannot write " + name);
    bytes.remove_prefix(static_cast<size_t>(written));
  }
}

FileDescriptor create_new_file(const std::string& path) {
  FileDescriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0600));
  if (!file) throw std::system_error(get_last_error(), "cannot create " + path);
  return file;
}

void replace_file(const std::string& path, std::string_view content) {
  std::string temporary_path = make_temporary_file_template(path);
  const FileDescriptor file(::mkostemp(temporary_path.data(), O_CLOEXEC));
  if (!file) throw std::system_error(get_last_error(), "cannot write " + path);
  try {
    write_all(file.get(), content, path);
    if (::rename(temporary_path.c_str(), path.c_str()) != 0)
      throw std::system_error(get_last_error(), "cannot write " + path);
  } catch (...) {
    ::unlink(temporary_path.c_str());
    throw;
  }
}

std::string create_numbered_directory(const std::function<std::string(unsigned)>& make_path) {
  for (unsigned number = 1;; ++number) {
    std::string path = make_path(number);
    if (::mkdir(path.c_str(), 0700) == 0) return path;
    if (errno != EEXIST) throw std::system_error(get_last_error(), "cannot create the directory " + path);
  }
}

void sync_paths(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    if (const auto file = open_for_reading(path)) ::fsync(file->get());
  }
}

std::string get_installation_directory() {
  const std::string executable = read_link("/proc/self/exe").value();
  return executable.substr(0, executable.rfind('/'));
}

}  // namespace hangtrap::os
