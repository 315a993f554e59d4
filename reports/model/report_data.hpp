#pragma once

#include <functional>

#include "analysis/diagnosis/hints.hpp"
#include "analysis/statistics/campaign_statistics.hpp"
#include "analysis/statistics/hardware_groups.hpp"
#include "evidence/chaos_schedule.hpp"
#include "evidence/gpu_calls.hpp"
#include "evidence/output_directory.hpp"

namespace hangtrap::reports {

/// The number of runs with a given finding in one configuration.
struct ConfigurationRunCount {
  uint32_t configuration = 0;
  uint64_t run_count = 0;
};
BOOST_DESCRIBE_STRUCT(ConfigurationRunCount, (), (configuration, run_count))
HANGTRAP_STORED_NAME(&ConfigurationRunCount::run_count, "runs")

struct NodeRunCount {
  HostText node;
  uint64_t run_count = 0;
};
BOOST_DESCRIBE_STRUCT(NodeRunCount, (), (node, run_count))
HANGTRAP_STORED_NAME(&NodeRunCount::run_count, "runs")

/// One finding, with the files of its first run.
struct FindingDetails {
  Run run;
  /// Set for a stall that did not cause the run to be terminated.
  std::optional<Stall> stall;
  uint64_t count = 0;
  std::vector<uint64_t> run_numbers;
  std::vector<ConfigurationRunCount> configuration_counts;
  /// Sorted by descending run count. Empty unless the campaign ran on several nodes.
  std::vector<NodeRunCount> node_counts;
  std::vector<analysis::RunSummary> preceding_runs;
  /// The --fail-on matches of all runs with this finding.
  std::vector<OutputMatch> matches;
  uint64_t possible_false_positive_count = 0;
  Attribution attribution = Attribution::unknown;
  std::optional<Snapshot> snapshot;
  /// Snapshot of a process that crashed before the run hung.
  std::optional<Snapshot> earlier_crash;
  std::vector<analysis::Hint> hints;
  /// Set only with --record.
  std::optional<CallDigest> calls;
  FreeText output_tail;
  /// The following paths are relative to the output directory.
  SystemText snapshot_file;
  SystemText output_file;
  SystemText recording_file;
  /// As in analysis::Finding.
  uint64_t unconfirmed_count = 0;
  Duration max_unconfirmed_duration{};
  /// Set once `shrink` has reduced the delays of a provoked finding.
  std::optional<ChaosSchedule> reduced_delays;
  /// Subdirectory of the campaign that contains the run; empty for the output directory itself.
  SystemText subdirectory;
  static constexpr std::string_view transient_field = "subdirectory";

  uint64_t get_count_in_configuration(size_t configuration) const {
    const auto entry =
        std::ranges::find(configuration_counts, configuration, &ConfigurationRunCount::configuration);
    return entry != configuration_counts.end() ? entry->run_count : 0;
  }
};
BOOST_DESCRIBE_STRUCT(FindingDetails, (),
                      (run, stall, count, run_numbers, configuration_counts, node_counts, preceding_runs,
                       matches, possible_false_positive_count, attribution, snapshot, earlier_crash, hints,
                       calls, output_tail, snapshot_file, output_file, recording_file, unconfirmed_count,
                       max_unconfirmed_duration, reduced_delays, subdirectory))
HANGTRAP_STORED_NAME(&FindingDetails::run_numbers, "runs")
HANGTRAP_STORED_NAME(&FindingDetails::configuration_counts, "shares")
HANGTRAP_STORED_NAME(&FindingDetails::node_counts, "nodes")
HANGTRAP_STORED_NAME(&FindingDetails::preceding_runs, "before")
HANGTRAP_STORED_NAME(&FindingDetails::possible_false_positive_count, "doubtful")
HANGTRAP_STORED_NAME(&FindingDetails::output_tail, "end_of_output")

/// All data that a report shows, loaded from an output directory: either a campaign or a single snapshot.
struct ReportData {
  int format = format_version;
  bool is_redacted = false;
  std::optional<Campaign> campaign;
  std::optional<Snapshot> snapshot;
  uint64_t run_count = 0;
  std::vector<analysis::OutcomeCount> outcomes;
  analysis::FailureRate rate;
  /// Indexed by configuration.
  std::vector<analysis::ConfigurationResult> results;
  std::vector<analysis::GpuResult> results_by_gpus;
  std::vector<analysis::FactorEffect> effects;
  std::vector<analysis::HardwareGroup> hardware_groups;
  std::vector<analysis::FactorEffect> hardware_effects;
  std::vector<analysis::OrderPattern> order_patterns;
  analysis::Timeline timeline;
  /// Result of the last session. With several directories, that of a session that stopped early, on
  /// `stopped_node`.
  std::optional<SessionResult> session_result;
  HostText stopped_node;
  bool is_running = false;
  std::vector<FindingDetails> findings;
  std::vector<FindingDetails> stalls;
  /// Passing runs in which a process crashed.
  std::optional<FindingDetails> passes_with_crashes;
  /// Passing runs during which the kernel logged errors.
  std::optional<FindingDetails> passes_with_kernel_errors;
  /// With --record, the first passing run of each configuration. Only the run and the recording's path are
  /// set.
  std::vector<FindingDetails> recorded_passes;
  static constexpr std::string_view transient_field = "recorded_passes";
  PostRunState post_run_state;
  std::vector<analysis::Hint> hints;
  std::vector<LabelText> leaked_process_names;
  uint64_t process_leak_run_count = 0;
  uint64_t suspended_run_count = 0;
  std::vector<pid_t> unkillable_pids;
  std::optional<pid_t> kept_alive_pid;
  /// The number of runs that had a delay. Empty if no run was under chaos.
  std::optional<uint64_t> delayed_run_count;
  std::vector<LockOrderInversion> lock_order_inversions;
  std::vector<MissingEvidence> missing_evidence;

  const SystemState& get_system_state() const { return campaign ? campaign->state : snapshot->state; }
  /// Returns the standalone snapshot or that of the most frequent finding; null if there is none.
  const Snapshot* get_primary_snapshot() const;
  Attribution get_primary_attribution() const;
  /// Returns the index of the configuration in which the most frequent finding has its highest rate.
  size_t get_primary_configuration() const;
};
BOOST_DESCRIBE_STRUCT(ReportData, (),
                      (format, is_redacted, campaign, snapshot, run_count, outcomes, rate, results,
                       results_by_gpus, effects, hardware_groups, hardware_effects, order_patterns, timeline,
                       session_result, stopped_node, is_running, findings, stalls, passes_with_crashes,
                       passes_with_kernel_errors, recorded_passes, post_run_state, hints,
                       leaked_process_names, process_leak_run_count, suspended_run_count, unkillable_pids,
                       kept_alive_pid, delayed_run_count, lock_order_inversions, missing_evidence))
HANGTRAP_STORED_NAME(&ReportData::run_count, "runs")
HANGTRAP_STORED_NAME(&ReportData::results_by_gpus, "by_gpus")
HANGTRAP_STORED_NAME(&ReportData::hardware_groups, "places")
HANGTRAP_STORED_NAME(&ReportData::hardware_effects, "place_effects")
HANGTRAP_STORED_NAME(&ReportData::order_patterns, "patterns")
HANGTRAP_STORED_NAME(&ReportData::session_result, "closing")
HANGTRAP_STORED_NAME(&ReportData::stopped_node, "stopped_on")
HANGTRAP_STORED_NAME(&ReportData::passes_with_crashes, "survived_crashes")
HANGTRAP_STORED_NAME(&ReportData::passes_with_kernel_errors, "troubled_passes")
HANGTRAP_STORED_NAME(&ReportData::post_run_state, "aftermath")
HANGTRAP_STORED_NAME(&ReportData::leaked_process_names, "left_behind")
HANGTRAP_STORED_NAME(&ReportData::process_leak_run_count, "runs_leaving_processes")
HANGTRAP_STORED_NAME(&ReportData::suspended_run_count, "stopped_runs")
HANGTRAP_STORED_NAME(&ReportData::unkillable_pids, "survivors")
HANGTRAP_STORED_NAME(&ReportData::kept_alive_pid, "kept_alive")
HANGTRAP_STORED_NAME(&ReportData::missing_evidence, "gaps")

/// A run's file that cannot be read is reported as missing evidence.
ReportData load_report_data(const OutputDirectory& directory);
/// Merges the runs of all `directories`. The machine state is that of the most frequent finding.
ReportData load_report_data(const std::vector<OutputDirectory>& directories);

ReportData make_snapshot_report_data(Snapshot snapshot);

/// Returns the configuration in which `finding` has its highest rate.
ConfigurationRunCount find_worst_configuration(const ReportData& report_data, const FindingDetails& finding);

/// Whether the application is at fault because it waits for a user event that it never set.
bool is_caused_by_unset_event(const FindingDetails& finding);

void for_each_snapshot(ReportData& report_data, const std::function<void(Snapshot&)>& visit);

}  // namespace hangtrap::reports
