#pragma once

#include "harness/campaign/health_probe.hpp"
#include "harness/run/supervised_run.hpp"

namespace hangtrap::harness {

/// One of the --jobs parallel jobs: a thread that executes runs sequentially.
class ParallelJob {
 public:
  ParallelJob(SupervisedRun::Dependencies run_dependencies, const HealthProbe& health_probe,
              unsigned job_index, std::optional<Assignment> gpus,
              const capture::SystemMonitor& baseline_monitor);

  void run_loop();

 private:
  /// Returns the environment of `run`'s configuration, plus the run number, the job index and the job's GPUs.
  std::vector<std::string> build_environment(const Run& run) const;
  void execute_scheduled_run(SessionState::ScheduledRun scheduled);
  /// Stops the campaign and returns false if the hook fails.
  bool run_hook(std::string_view title, const std::string& script, const Run& run);
  void run_on_finding_hook(const Run& run, const Snapshot* snapshot);
  void check_health(const Run& run, const Snapshot* snapshot, bool has_surviving_step);

  const SupervisedRun::Dependencies run_dependencies_;
  const CampaignContext& context_ = run_dependencies_.context;
  const std::vector<ResolvedConfiguration>& configurations_ =
      run_dependencies_.matrix.resolved_configurations;
  SessionState& session_ = run_dependencies_.session;
  const HealthProbe& health_probe_;
  const unsigned job_index_;
  const std::optional<Assignment> gpu_assignment_;
  JobContext job_context_;
  CommandRunner hook_runner_;
  CommandRunner probe_runner_;
};

}  // namespace hangtrap::harness
