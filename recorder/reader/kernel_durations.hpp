#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "os/concurrency/deadline.hpp"

namespace hangtrap::recorder {

/// The longest duration with which each kernel has completed, over the runs of a job. Thread-safe.
class KernelDurations {
 public:
  void add_duration(std::string_view kernel, Duration duration) {
    const std::lock_guard lock(mutex_);
    if (const auto known = durations_.find(kernel); known != durations_.end()) {
      known->second = std::max(known->second, duration);
    } else if (durations_.size() < max_kernel_count) {
      durations_.emplace(kernel, duration);
    }
  }

  std::optional<Duration> find_duration(std::string_view kernel) const {
    const std::lock_guard lock(mutex_);
    const auto known = durations_.find(kernel);
    return known != durations_.end() ? std::optional(known->second) : std::nullopt;
  }

 private:
  /// A program that generates kernels can use new names in every run.
  static constexpr size_t max_kernel_count = 20'000;

  mutable std::mutex mutex_;
  std::map<std::string, Duration, std::less<>> durations_;
};

}  // namespace hangtrap::recorder
