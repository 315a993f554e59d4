#pragma once

#include <vector>

#include "evidence/named_file.hpp"

namespace hangtrap::reports {

/// GitHub's attachment limit is 25 MB. The remainder is reserved for the README and the checksums.
constexpr size_t max_part_size = 24'000'000;

/// Returns an upper bound for the size of `files` in a zip. Small inputs are estimated without compressing
/// them.
size_t estimate_compressed_size(const std::vector<NamedFile>& files);

/// Distributes `extra_files` over as few zips as possible; the first zip also contains `first_part_files`. A
/// file that exceeds `max_part_size` is split into NAME.001, NAME.002 and so on.
std::vector<std::vector<NamedFile>> split_into_parts(std::vector<NamedFile> first_part_files,
                                                     std::vector<NamedFile> extra_files);

/// Writes `path`, then `path` with the suffix "-part2" and so on. Overwrites only the parts of an earlier
/// bundle.
std::vector<std::string> write_parts(const std::vector<std::vector<NamedFile>>& parts,
                                     const std::string& path);

/// Throws if `path` exists and is neither a bundle nor an empty file.
void check_bundle_overwrite(const std::string& path);

}  // namespace hangtrap::reports
