#include "harness/gpu_cores/dump_policy.hpp"

#include <utility>

namespace hangtrap::harness {
namespace {

/// A fault can turn dumps off before a hang recurs.
constexpr unsigned max_requests_per_hang = 3;
constexpr size_t max_requesting_signature_count = 100;

}  // namespace

void GpuDumpPolicy::observe_run(const Run& run) {
  if (is_gpu_fault(run)) return disable_dumps();
  if (std::ranges::none_of(run.missing_evidence, [](const MissingEvidence& entry) {
        return entry.reason == gpu_dumps_disabled_reason;
      }))
    return;
  const std::lock_guard lock(mutex_);
  if (is_enabled_ || request_count_by_signature_.size() >= max_requesting_signature_count) return;
  is_enabled_ = ++request_count_by_signature_[run.signature] <=
                (run.outcome == Outcome::hang ? max_requests_per_hang : 1);
  is_announced_ = false;
}

void GpuDumpPolicy::disable_dumps() {
  const std::lock_guard lock(mutex_);
  is_enabled_ = false;
}

bool GpuDumpPolicy::are_dumps_enabled() const {
  const std::lock_guard lock(mutex_);
  return is_enabled_;
}

bool GpuDumpPolicy::take_announcement() {
  const std::lock_guard lock(mutex_);
  return !std::exchange(is_announced_, true);
}

}  // namespace hangtrap::harness
