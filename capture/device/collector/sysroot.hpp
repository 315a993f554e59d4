#pragma once

#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::collector {

struct GlobMatch {
  std::string path;
  /// The path components that matched a * in the pattern.
  std::vector<std::string> names;
};

/// The root file system, or a directory tree that substitutes for it. Paths are absolute within it, and any
/// call can block.
struct Sysroot {
  std::string prefix;
  /// No new work starts after this time.
  Deadline deadline;

  /// Opens no file, and lists only the directories in which a * has to be matched. Sets `error` if such a
  /// directory exists and cannot be listed.
  std::vector<GlobMatch> expand_glob(std::string_view pattern, std::error_code* error = nullptr) const;
  os::Result<std::string> read_file(const std::string& path, size_t max_size) const;
  std::string read_text(const std::string& path, size_t max_size = 4 * os::KiB) const;
  std::string read_link(const std::string& path) const;
  bool has_path(const std::string& path) const;

  /// Returns `work(item)` for each of `items`. An element is nullopt if its call exceeded `timeout` or
  /// `deadline` had passed.
  template <class Item, class Work>
  auto map_with_timeout(std::vector<Item> items, Work work, Duration timeout = 700ms) const {
    using Value = std::optional<std::invoke_result_t<Work&, const Item&>>;
    const size_t count = items.size();
    auto nested = os::map_with_timeout(count, {timeout, 8, 32},
                                       [all = std::move(items), work, end = deadline](size_t index) {
                                         return Clock::now() < end ? Value(work(all[index])) : std::nullopt;
                                       });
    std::vector<Value> results;
    results.reserve(count);
    for (auto& result : nested) results.push_back(std::move(result).value_or(std::nullopt));
    return results;
  }

  template <class Work>
  auto call_with_timeout(Work work) const {
    return std::move(map_with_timeout(std::vector{0}, [work](int) { return work(); })[0]);
  }
};

}  // namespace hangtrap::collector
