#pragma once

#include <map>
#include <mutex>

#include "evidence/gpu_cores.hpp"

namespace hangtrap::harness {

/// The reason in the journal entry of a run that had a GPU hang or fault without dumps.
inline constexpr const char* gpu_dumps_disabled_reason =
    "dumps were not enabled; hangtrap enables them after a campaign's first GPU hang or fault, or from the "
    "first "
    "run if CUDA_ENABLE_USER_TRIGGERED_COREDUMP=1 is set";

/// Decides which runs of a campaign start with GPU core dumps enabled. With dumps, the driver turns a GPU
/// fault that the program could handle into an abort, so they are on only after a finding needs them, and
/// only until they have changed a run in that way. Thread-safe.
class GpuDumpPolicy {
 public:
  /// Call for each finished run, including those of earlier sessions.
  void observe_run(const Run& run);
  /// Turns dumps off until another finding needs them.
  void disable_dumps();
  bool are_dumps_enabled() const;
  /// Returns true for the first call since dumps were turned on.
  bool take_announcement();

 private:
  mutable std::mutex mutex_;
  bool is_enabled_ = false;
  bool is_announced_ = false;
  std::map<std::string, unsigned> request_count_by_signature_;
};

}  // namespace hangtrap::harness
