#pragma once

#include <map>

#include "analysis/redaction/private_values.hpp"
#include "capture/process/capture_target.hpp"
#include "evidence/snapshot.hpp"
#include "symbolizer/symbolizer.hpp"

namespace hangtrap::capture {

/// Captures a target's threads and symbolizes their stacks. Every call has a timeout.
class StackSampler {
 public:
  /// `symbolizer` outlives the sampler, so that later runs reuse its loaded modules.
  StackSampler(CaptureTarget target, symbolizer::Symbolizer& symbolizer)
      : target_(std::move(target)), symbolizer_(symbolizer) {}

  /// Takes one sample of every thread. The snapshot has no diagnosis yet.
  Snapshot capture_stacks();
  /// Takes several samples, spread over `window`. `may_interrupt` is as in CaptureRequest.
  Snapshot capture_snapshot(Duration window, bool may_interrupt = false);
  /// Captures a process whose crashed thread waits in the crash hook.
  Snapshot capture_crash(Crash crash);
  /// Takes the only sample of a target that consists of core files, with its queues and MPI calls.
  Snapshot capture_cores(const std::optional<Crash>& crash);

  /// Returns the message if a process's stacks could not be read for lack of permission, and otherwise null.
  const char* get_permission_error() const { return permission_error_; }
  /// The private values of the environments that have been read.
  analysis::PrivateValues& get_private_values() { return private_values_; }

 private:
  enum class SampleDetail { full, stacks_only };

  Sample take_sample(const std::vector<CaptureRequest>& requests, SampleDetail detail, Snapshot& snapshot);
  std::vector<CaptureRequest> make_requests_for_all_processes() const;
  void add_stacks(Process& process, CapturedProcess& captured, SampleDetail detail,
                  std::vector<MissingEvidence>& missing_evidence);

  CaptureTarget target_;
  symbolizer::Symbolizer& symbolizer_;
  Clock::time_point started_;
  analysis::PrivateValues private_values_;
  bool may_interrupt_ = false;
  bool captures_environment_ = false;
  const char* permission_error_ = nullptr;
};

}  // namespace hangtrap::capture
