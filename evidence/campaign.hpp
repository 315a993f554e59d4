#pragma once

#include "evidence/chaos.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap {

BOOST_DEFINE_ENUM_CLASS(Outcome, pass, hang, crash, fail, timeout, skip, lost, interrupted)

/// Which rule or timeout made the watchdog terminate a run.
BOOST_DEFINE_ENUM_CLASS(VerdictReason, stall_option, timeout_option, heartbeat_deadline, scenario_limit,
                        default_timeout, learned, progress_interval, first_on_gpu, known_signature, extended,
                        proven_deadlock, stopped, not_observed, few_passes, timed_wait, overdue,
                        campaign_ended, runner_timeout)
HANGTRAP_STORED_NAME(VerdictReason::heartbeat_deadline, "announced")
HANGTRAP_STORED_NAME(VerdictReason::default_timeout, "nothing-learned")
HANGTRAP_STORED_NAME(VerdictReason::progress_interval, "own-rhythm")
HANGTRAP_STORED_NAME(VerdictReason::extended, "postponed")
HANGTRAP_STORED_NAME(VerdictReason::not_observed, "unseen")

struct Verdict {
  VerdictReason reason = VerdictReason::default_timeout;
  Duration timeout{};
  /// The longest no-progress duration in healthy execution, if `timeout` was derived from it.
  std::optional<Duration> healthy_no_progress_duration;
  /// The number of passing runs, if `timeout` depends on it.
  std::optional<uint64_t> pass_count;
  /// The duration of the longest passing run, if `timeout` was derived from it.
  std::optional<Duration> healthy_run_duration;

  bool is_no_progress_timeout() const {
    return timeout > Duration::zero() && reason != VerdictReason::timeout_option && !healthy_run_duration;
  }
  /// The run was terminated before its full timeout, so it might have continued.
  bool is_unconfirmed() const {
    return reason == VerdictReason::known_signature || reason == VerdictReason::campaign_ended;
  }
};
BOOST_DESCRIBE_STRUCT(Verdict, (),
                      (reason, timeout, healthy_no_progress_duration, pass_count, healthy_run_duration))
HANGTRAP_STORED_NAME(&Verdict::reason, "ground")
HANGTRAP_STORED_NAME(&Verdict::timeout, "limit")
HANGTRAP_STORED_NAME(&Verdict::healthy_no_progress_duration, "healthy_silence")

/// The kind of a configuration value, which determines whether a bundle may include it.
BOOST_DEFINE_ENUM_CLASS(ValueRole, scenario_parameter, gpu_variable, argument, other_variable)

/// A parameter, an environment variable as "env.NAME", or the name of a set of variables.
struct ConfigurationValue {
  ValueRole role = ValueRole::other_variable;
  SettingText name;
  SettingText value;
};
BOOST_DESCRIBE_STRUCT(ConfigurationValue, (), (role, name, value))

struct Configuration {
  /// The index of the level of each factor.
  std::vector<uint32_t> levels;
  /// The values of the factors in order, followed by the constant values.
  std::vector<ConfigurationValue> values;
  /// Only GPU-related variables.
  std::vector<Variable> environment;
};
BOOST_DESCRIBE_STRUCT(Configuration, (), (levels, values, environment))

/// An option of `run`, or a command of its plan.
struct RunOption {
  SystemText name;
  SettingText value;
};
BOOST_DESCRIBE_STRUCT(RunOption, (), (name, value))

/// The description of a campaign, stored as campaign.json in its output directory.
struct Campaign {
  int format = format_version;
  SystemText hangtrap_version;
  Timestamp started{};
  /// Captured before the first run.
  SystemState state;
  Identity identity;
  SystemText scenario;
  /// With its {NAME} placeholders unexpanded.
  CommandLine command;
  std::vector<Configuration> configurations;
  bool in_order = false;
  unsigned jobs = 1;
  /// The options that determine a run's inputs and how its outcome is classified. Empty in a campaign that
  /// did not store them.
  std::vector<RunOption> options;
};
BOOST_DESCRIBE_STRUCT(Campaign, (),
                      (format, hangtrap_version, started, state, identity, scenario, command, configurations,
                       in_order, jobs, options))

/// A line of output that --fail-on matched.
struct OutputMatch {
  /// The GoogleTest case that was running.
  LabelText test;
  MessageText line;
  uint64_t count = 0;
};
BOOST_DESCRIBE_STRUCT(OutputMatch, (), (test, line, count))

/// A period without progress that was captured, but for which the run was not terminated.
struct Stall {
  SystemText signature;
  Duration duration{};
  /// The run resumed its progress, as opposed to exiting with a failure.
  bool recovered = false;
};
BOOST_DESCRIBE_STRUCT(Stall, (), (signature, duration, recovered))
HANGTRAP_STORED_NAME(&Stall::duration, "lasted")

/// The longest no-progress durations of a run after its start-up.
struct PhaseDurations {
  Duration steady_state{};
  /// From the last progress to the exit.
  Duration shutdown{};
  /// The run's age at its last progress.
  Duration shutdown_start{};
};
BOOST_DESCRIBE_STRUCT(PhaseDurations, (), (steady_state, shutdown, shutdown_start))

struct Run {
  unsigned session_number = 0;
  uint64_t number = 0;
  uint32_t configuration = 0;
  Timestamp started{};
  /// A run is written to the journal as `lost` when it starts, and written again when it has ended.
  Outcome outcome = Outcome::lost;
  Duration duration{};
  Duration max_no_progress_duration{};
  /// The run printed some line more than once, not counting non-progress lines.
  bool repeats_lines = false;
  /// One of the run's processes crashed, but the run passed.
  bool passed_despite_crash = false;
  std::optional<int> exit_code;
  SystemText signal;
  SystemText signature;
  std::optional<Verdict> verdict;
  std::optional<Phase> phase;
  /// The line of output that best explains a failure.
  FreeText message;
  /// The final message of a built-in scenario, which is hangtrap's own text.
  SettingText scenario_message;
  /// The type and message of an uncaught exception.
  ProgramText exception_type;
  MessageText exception_message;
  std::vector<OutputMatch> matches;
  /// GPU runtime statuses and error messages found at the end of the run's output.
  std::vector<StatusText> runtime_errors;
  /// The GPUs that --jobs made visible to the run.
  SettingText gpus;
  /// The outcome is `lost`, and the machine has rebooted since.
  bool node_rebooted = false;
  std::vector<Stall> stalls;
  /// How long the run was suspended or stopped.
  std::optional<Duration> stopped_duration;
  /// Processes that were still alive after the run had exited.
  std::vector<LabelText> orphaned_processes;
  std::vector<pid_t> unkillable_pids;
  std::optional<pid_t> kept_pid;
  /// Only for a run without a snapshot; otherwise the snapshot has it.
  std::vector<KernelLogLine> kernel_log;
  std::vector<MissingEvidence> missing_evidence;
  /// Like Identity::private_values, for the text fields above.
  std::vector<IdentityText> private_values;
  /// Empty if the run never left its start-up.
  std::optional<PhaseDurations> phase_durations;
  /// The test case that failed or hung.
  LabelText test;
  /// Where an exception was raised, or a test's assertion failed.
  std::optional<SourceLocation> failure_location;
  /// The first rank of a parallel job that failed.
  std::optional<uint32_t> failed_rank;
  std::optional<ChaosRecord> chaos;
  /// `node` and `source` are not stored in the journal. A reader takes `node` from the JournalHeader, and
  /// sets `source` to the index of the output directory among those that it merges.
  HostText node;
  uint32_t source = 0;
  static constexpr std::string_view transient_field = "source";
};
BOOST_DESCRIBE_STRUCT(Run, (),
                      (session_number, number, configuration, started, outcome, duration,
                       max_no_progress_duration, repeats_lines, passed_despite_crash, exit_code, signal,
                       signature, verdict, phase, message, scenario_message, exception_type,
                       exception_message, matches, runtime_errors, gpus, node_rebooted, stalls,
                       stopped_duration, orphaned_processes, unkillable_pids, kept_pid, kernel_log,
                       missing_evidence, private_values, phase_durations, test, failure_location, failed_rank,
                       chaos, node, source))
HANGTRAP_STORED_NAME(&Run::session_number, "writer")
HANGTRAP_STORED_NAME(&Run::max_no_progress_duration, "longest_silence")
HANGTRAP_STORED_NAME(&Run::passed_despite_crash, "survived_a_crash")
HANGTRAP_STORED_NAME(&Run::exception_message, "what")
HANGTRAP_STORED_NAME(&Run::node_rebooted, "went_down")
HANGTRAP_STORED_NAME(&Run::stopped_duration, "stopped_for")
HANGTRAP_STORED_NAME(&Run::orphaned_processes, "left_behind")
HANGTRAP_STORED_NAME(&Run::unkillable_pids, "survivors")
HANGTRAP_STORED_NAME(&Run::kept_pid, "kept_alive")
HANGTRAP_STORED_NAME(&Run::missing_evidence, "gaps")

/// The first line of a journal.
struct JournalHeader {
  IdentityText host;
  IdentityText boot_id;
  SettingText sysroot;
  /// Set by a session that resumes a campaign, possibly on another node.
  Identity identity;
  /// The Slurm node name and job id.
  HostText node;
  SystemText job;
  /// The models and architectures of the node's GPUs.
  SystemText gpu;
  SystemText architecture;
};
BOOST_DESCRIBE_STRUCT(JournalHeader, (), (host, boot_id, sysroot, identity, node, job, gpu, architecture))

void set_gpu_info(JournalHeader& header, const SystemState& state);

BOOST_DEFINE_ENUM_CLASS(StopReason, done, signal, gpu_unresponsive, disk_full, error, killed, node_rebooted)
HANGTRAP_STORED_NAME(StopReason::gpu_unresponsive, "wedged")
HANGTRAP_STORED_NAME(StopReason::node_rebooted, "went-down")

/// How a session ended. If a session could not write this, the next session on the same machine does.
struct SessionResult {
  StopReason stop_reason = StopReason::done;
  FreeText error;
  /// The end of the kernel log of the boot in which the machine crashed.
  std::vector<KernelLogLine> kernel_log;
  /// The number of runs in the session's journal at that time.
  std::optional<uint64_t> run_count;
};
BOOST_DESCRIBE_STRUCT(SessionResult, (), (stop_reason, error, kernel_log, run_count))
HANGTRAP_STORED_NAME(&SessionResult::stop_reason, "stop")

/// A run that was lost only because hangtrap was killed is not a failure.
inline bool is_failure(const Run& run) {
  return run.outcome == Outcome::hang || run.outcome == Outcome::crash || run.outcome == Outcome::fail ||
         run.outcome == Outcome::timeout ||
         (run.outcome == Outcome::lost && (run.node_rebooted || run.verdict));
}

/// Returns whether `run` counts toward the number of runs that the plan requests.
inline bool has_result(const Run& run) {
  return is_failure(run) || run.outcome == Outcome::pass || run.outcome == Outcome::skip;
}

}  // namespace hangtrap
