#pragma once

#include "capture/process/capture_target.hpp"
#include "harness/campaign/campaign_context.hpp"
#include "harness/gpu_cores/core_files.hpp"
#include "harness/gpu_cores/dump_policy.hpp"

namespace hangtrap::harness {

/// Enables, triggers and reads the NVIDIA GPU cores of one run; see docs/gpu-cores.md. Every function has a
/// timeout.
class RunGpuCores {
 public:
  /// The referenced objects must outlive this one. `report_message` tells the user about a decision.
  RunGpuCores(const CampaignContext& context, GpuDumpPolicy& policy, Run& run,
              std::function<void(const std::string&)> report_message);

  void configure_environment(std::vector<std::string>& environment);
  /// Call while the crashed process waits. Returns true if the crash is the driver's abort after a dump.
  bool handle_crash(const Snapshot& crash_snapshot);
  /// Destroys the CUDA contexts of `target`. Call only when `snapshot` is stored and termination follows.
  void trigger_dumps(const Snapshot& snapshot, const capture::CaptureTarget& target);
  /// Call once the run has ended. Adds the cores to `snapshot`, or to the run why there are none. A run that
  /// the driver aborted for a GPU fault becomes a failure that names the kernel.
  void finish_run(std::optional<Snapshot>& snapshot, std::string_view output_tail);

 private:
  /// Returns why dumps must stay disabled, or null.
  const char* find_obstacle(const std::vector<std::string>& environment) const;
  void classify_fault(const ProcessGpuCore& core, std::optional<Snapshot>& snapshot);
  void add_cores(const std::vector<ProcessGpuCore>& cores, Snapshot& snapshot);
  /// Returns null if the run has no finding that a core could explain.
  const char* explain_missing_core(const Snapshot* snapshot, std::string_view output_tail) const;

  const CampaignContext& context_;
  GpuDumpPolicy& policy_;
  Run& run_;
  std::function<void(const std::string&)> report_message_;
  std::string core_directory_;
  /// Only its CUDA variables.
  std::vector<std::string> environment_;
  GpuDumpSettings settings_;
  bool is_automatic_ = false;
  /// The processes that were asked for a dump or that have aborted after one.
  std::vector<pid_t> dumped_processes_;
  std::optional<Snapshot> abort_snapshot_;
  std::vector<MissingEvidence> missing_cores_;
};

}  // namespace hangtrap::harness
