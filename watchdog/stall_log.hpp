#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap::watchdog {

/// The stalls of one run. Output alone does not show that the run has recovered from one, since it can be a
/// notice of the hang. `burst_count` is always the run's number of progress bursts so far.
class StallLog {
 public:
  /// Returns the index of the new stall. Once the log is full, it replaces the last one.
  size_t begin_stall(const SystemText& signature, uint64_t burst_count);
  void set_duration(size_t index, Duration duration) { stalls_[index].duration = duration; }
  void set_signature(size_t index, const SystemText& signature) { stalls_[index].signature = signature; }
  std::vector<Stall> get_stalls(uint64_t burst_count) const;

 private:
  std::vector<Stall> stalls_;
  uint64_t burst_count_at_last_stall_ = 0;
};

}  // namespace hangtrap::watchdog
