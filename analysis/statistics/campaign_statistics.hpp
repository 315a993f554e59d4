#pragma once

#include <map>

#include "analysis/statistics/run_sequence.hpp"
#include "analysis/statistics/run_timeline.hpp"

namespace hangtrap::analysis {

struct ExampleRun {
  Run run;
  /// Set if the example is run.stalls[*stall_index], and not the run's outcome.
  std::optional<size_t> stall_index;
};

/// The runs that failed with one signature, or that stalled with one signature and continued.
struct Finding {
  /// The first few runs, whose files are kept. Those whose snapshot could not be stored come last.
  std::vector<ExampleRun> examples;
  uint64_t count = 0;
  /// The numbers of the first few runs.
  std::vector<uint64_t> runs;
  /// The number of runs that were terminated early because the signature was known.
  uint64_t early_termination_count = 0;
  /// The number of runs that were terminated before their full timeout for any reason, and the longest
  /// no-progress duration among them.
  uint64_t unconfirmed_count = 0;
  Duration max_unconfirmed_duration{};
  Duration max_stall_duration{};
  std::map<uint32_t, uint64_t> by_configuration;
  std::map<std::string, uint64_t> by_node;
  /// How often --fail-on matched, by test case and line.
  std::map<std::pair<std::string, std::string>, uint64_t> matches;

  const Run& get_example_run() const { return examples.front().run; }
};

/// Aggregates a campaign's runs in memory that does not grow with the run count.
class CampaignStatistics {
 public:
  explicit CampaignStatistics(const std::vector<Configuration>& configurations)
      : configurations_(configurations), results_(configurations.size()) {}

  /// Returns true if `run` starts a new finding.
  bool add_run(const Run& run);

  uint64_t get_run_count() const { return run_count_; }
  uint64_t count_outcome(Outcome outcome) const;
  FailureRate get_rate() const { return rate_; }
  const std::vector<ConfigurationResult>& get_results() const { return results_; }
  /// Returns the sequence of the output directory with index `source`. Call it after all of its runs have
  /// been added.
  const RunSequence& flush_sequence(uint32_t source);
  const std::vector<GpuResult>& get_gpu_results() const { return gpu_results_; }
  const Timeline& get_timeline() const { return timeline_; }
  /// Sorted by count, most frequent first.
  std::vector<Finding> list_findings() const;
  std::vector<Finding> list_stalls() const;
  /// Returns the number of early verdicts in `finding` if some run has recovered from the same signature, or
  /// else 0.
  uint64_t count_doubtful_verdicts(const Finding& finding) const;

  /// Passing runs during which the kernel logged an error.
  const Finding& get_passes_with_kernel_events() const { return passes_with_kernel_events_; }
  /// The first passing run of each configuration that has one.
  const std::map<uint32_t, Run>& get_first_passes() const { return first_passes_; }
  const Finding& get_survived_crashes() const { return survived_crashes_; }
  const std::vector<LabelText>& get_orphan_process_names() const { return orphan_process_names_; }
  uint64_t get_orphaning_run_count() const { return orphaning_run_count_; }
  uint64_t get_stopped_run_count() const { return stopped_run_count_; }
  const std::vector<pid_t>& get_unkillable_pids() const { return unkillable_pids_; }
  std::optional<pid_t> get_kept_alive_pid() const { return kept_alive_pid_; }
  const std::vector<MissingEvidence>& get_missing_evidence() const { return missing_evidence_; }

 private:
  using Findings = std::map<std::string, Finding>;

  bool add_failure(const Run& run);

  std::vector<Configuration> configurations_;
  std::vector<ConfigurationResult> results_;
  std::vector<GpuResult> gpu_results_;
  /// Indexes into `gpu_results_`, by node and GPU set.
  std::map<std::pair<std::string, std::string>, size_t> gpu_result_indexes_;
  std::map<uint32_t, RunSequence> sequences_;
  Timeline timeline_;
  FailureRate rate_;
  uint64_t run_count_ = 0;
  std::map<Outcome, uint64_t> outcome_counts_;
  Findings findings_;
  Findings stalls_;
  Findings recoveries_;
  std::map<uint32_t, Run> first_passes_;
  Finding survived_crashes_;
  Finding passes_with_kernel_events_;
  std::vector<LabelText> orphan_process_names_;
  uint64_t orphaning_run_count_ = 0;
  uint64_t stopped_run_count_ = 0;
  std::vector<pid_t> unkillable_pids_;
  std::optional<pid_t> kept_alive_pid_;
  std::vector<MissingEvidence> missing_evidence_;
};

}  // namespace hangtrap::analysis
