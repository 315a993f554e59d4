#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "evidence/named_file.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::reports {

/// Prefix of every entry name in a bundle.
constexpr std::string_view bundle_root_directory = "hangtrap-bundle/";

/// Limits above which `read_zip` rejects a zip.
constexpr size_t max_uncompressed_size = 1024 * os::MiB;
constexpr size_t max_zip_file_count = 20'000;

std::string create_zip(std::span<const NamedFile> files);

/// Calls `visit` with each file's content and its name relative to `bundle_root_directory`. Extracts nothing
/// to disk. Throws if the zip is damaged, has an entry that escapes the bundle, or exceeds the size limits.
void read_zip(const std::string& path,
              const std::function<void(const std::string& name, std::string content)>& visit);

}  // namespace hangtrap::reports
