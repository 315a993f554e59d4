#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap::harness {

/// The stalls of a watched job that have a stored snapshot. Its size and its rate of change are bounded, and
/// it always has room for the latest stall, which may be the one that never ends.
class JobStallLog {
 public:
  static constexpr size_t max_stall_count = 32;
  static constexpr size_t max_count_per_signature = 3;
  static constexpr Duration min_replacement_interval = 1min;

  /// Returns the index of the new stall. Beyond the limits, it replaces the last stall with `signature`, or
  /// else the last of all. Returns std::nullopt if a stall was replaced too shortly before `job_age`.
  std::optional<size_t> add_stall(const SystemText& signature, Duration job_age);
  std::vector<Stall>& get_stalls() { return stalls_; }
  bool has_replaced_stalls() const { return replacement_time_.has_value(); }
  /// Lets the next add_stall succeed.
  void lift_rate_limit() { is_rate_limited_ = false; }

 private:
  std::vector<Stall> stalls_;
  std::optional<Duration> replacement_time_;
  bool is_rate_limited_ = true;
};

}  // namespace hangtrap::harness
