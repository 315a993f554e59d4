#include "reports/bundle/bundle_parts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "os/files/file_io.hpp"
#include "reports/bundle/zip.hpp"

namespace hangtrap::reports {
namespace {

namespace fs = std::filesystem;

/// Below the per-file limit of `read_zip`.
constexpr size_t max_unsplit_file_size = 200 * os::MiB;
constexpr size_t file_chunk_size = 23'000'000;
/// Bytes for a file's zip headers and its line in the checksum file.
constexpr size_t per_file_overhead = 600;

struct PartUsage {
  size_t compressed_size = 0;
  size_t uncompressed_size = 0;
  size_t file_count = 0;

  PartUsage add_file(const NamedFile& file, size_t file_compressed_size) const {
    return {compressed_size + file_compressed_size, uncompressed_size + file.content.size(), file_count + 1};
  }
  /// Reserves capacity for the README and the checksum file.
  bool is_within_limits() const {
    return compressed_size <= max_part_size && uncompressed_size + 16 * os::MiB <= max_uncompressed_size &&
           file_count + 2 <= max_zip_file_count;
  }
};

std::string get_part_path(const std::string& first_part_path, size_t part_number) {
  const fs::path path(first_part_path);
  return part_number == 1 ? first_part_path
                          : (path.parent_path() / fmt::format("{}-part{}{}", path.stem().string(),
                                                              part_number, path.extension().string()))
                                .string();
}

bool has_bundle_header(const std::string& path) {
  const auto file = os::open_regular_file(path);
  const auto header = file ? os::read_at(file->get(), 0, 64) : file.error();
  return header && header->starts_with("PK") && header->find(bundle_root_directory) != std::string::npos;
}

}  // namespace

size_t estimate_compressed_size(const std::vector<NamedFile>& files) {
  size_t size = 0;
  for (const NamedFile& file : files) size += file.content.size() + per_file_overhead;
  return size < max_part_size / 4 ? size : create_zip(files).size() + files.size() * per_file_overhead;
}

std::vector<std::vector<NamedFile>> split_into_parts(std::vector<NamedFile> first_part_files,
                                                     std::vector<NamedFile> extra_files) {
  std::vector<PartUsage> part_usages{{extra_files.empty() ? 0 : estimate_compressed_size(first_part_files)}};
  for (const NamedFile& file : first_part_files) part_usages[0] = part_usages[0].add_file(file, 0);
  std::vector<std::vector<NamedFile>> parts{std::move(first_part_files)};
  const auto assign_to_part = [&](NamedFile file, size_t size) {
    const auto part_index =
        static_cast<size_t>(std::ranges::find_if(part_usages,
                                                 [&](const PartUsage& usage) {
                                                   return usage.add_file(file, size).is_within_limits();
                                                 }) -
                            part_usages.begin());
    part_usages.resize(std::max(part_usages.size(), part_index + 1));
    parts.resize(part_usages.size());
    part_usages[part_index] = part_usages[part_index].add_file(file, size);
    parts[part_index].push_back(std::move(file));
  };
  for (NamedFile& file : extra_files) {
    const size_t size = file.content.size() > max_unsplit_file_size ? SIZE_MAX
                        : file.content.size() < os::MiB             ? file.content.size() + per_file_overhead
                                                        : create_zip({&file, 1}).size() + per_file_overhead;
    if (size <= max_part_size) {
      assign_to_part(std::move(file), size);
      continue;
    }
    for (size_t offset = 0; offset < file.content.size(); offset += file_chunk_size) {
      NamedFile chunk{fmt::format("{}.{:03}", file.name, offset / file_chunk_size + 1),
                      file.content.substr(offset, file_chunk_size)};
      const size_t chunk_compressed_size = create_zip({&chunk, 1}).size() + per_file_overhead;
      assign_to_part(std::move(chunk), chunk_compressed_size);
    }
  }
  return parts;
}

void check_bundle_overwrite(const std::string& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored) && !has_bundle_header(path) &&
      !(fs::is_regular_file(path) && fs::is_empty(path)))
    throw std::runtime_error(path + " exists and is not an earlier bundle; choose another name with -o");
}

std::vector<std::string> write_parts(const std::vector<std::vector<NamedFile>>& parts,
                                     const std::string& path) {
  std::vector<std::string> paths;
  while (paths.size() < parts.size())
    check_bundle_overwrite(paths.emplace_back(get_part_path(path, paths.size() + 1)));
  for (size_t index = 0; index < parts.size(); ++index)
    os::replace_file(paths[index], create_zip(parts[index]));
  // Remove stale parts of an earlier bundle: they could contain data that this bundle excludes.
  for (size_t stale_part_number = parts.size() + 1; has_bundle_header(get_part_path(path, stale_part_number));
       ++stale_part_number)
    fs::remove(get_part_path(path, stale_part_number));
  return paths;
}

}  // namespace hangtrap::reports
