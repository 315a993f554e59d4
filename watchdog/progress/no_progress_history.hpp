#pragma once

#include "evidence/campaign.hpp"

namespace hangtrap::watchdog {

/// The longest no-progress durations of one run, in all and after its start-up. Start-up is measured in
/// bursts of progress, since most programs print a few lines before they load their data.
class NoProgressHistory {
 public:
  /// Records progress at run age `time`, after `duration` without any.
  void add_progress(Duration time, Duration duration);

  /// Withdraws the confirmation that the progress since `earlier` has given.
  void revert_confirmation(const NoProgressHistory& earlier) { confirmed_ = earlier.confirmed_; }

  /// Progress events that follow each other closely count as one burst.
  uint64_t get_burst_count() const { return burst_count_; }
  bool may_be_in_startup() const;
  /// These two leave out the period before the latest burst, which may be only the first notice of a hang.
  Duration get_confirmed_maximum() const { return confirmed_.overall; }
  Duration get_confirmed_steady_state_maximum() const { return confirmed_.steady_state; }

  Duration get_maximum() const { return all_.overall; }
  /// For a run that ends at age `end_time`.
  std::optional<PhaseDurations> get_phase_durations(Duration end_time) const;

 private:
  struct Maxima {
    Duration overall{};
    Duration steady_state{};
  };
  Maxima all_;
  Maxima confirmed_;
  uint64_t burst_count_ = 0;
  Duration burst_start_{};
  Duration last_progress_{};
};

}  // namespace hangtrap::watchdog
