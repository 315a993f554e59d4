#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "analysis/rules.hpp"
#include "evidence/chaos.hpp"

namespace hangtrap::harness {

/// Finds the source locations of sites in the files of their modules, with a timeout. Thread-safe.
class SiteLocator {
 public:
  explicit SiteLocator(const analysis::Rules& rules) : rules_(rules) {}

  /// Sets the location of each frame, and removes the frames that are in the C++ library's headers.
  std::vector<ChaosSite> locate_stack(std::vector<ChaosSite> stack);
  /// Returns the location in the innermost frame of `stack` that has one.
  std::optional<SourceLocation> locate_site(std::vector<ChaosSite> stack);

 private:
  struct Cache;

  const analysis::Rules& rules_;
  std::mutex mutex_;
  /// Shared with a lookup that has timed out.
  std::shared_ptr<Cache> cache_;
  bool has_timed_out_ = false;
};

}  // namespace hangtrap::harness
