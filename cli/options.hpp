#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "harness/watch/job_front_process.hpp"
#include "os/concurrency/deadline.hpp"

// The parsed options of each subcommand. An empty string or optional means that the option was not given.
namespace hangtrap::cli {

/// Shared by run, attach and watch.
struct CaptureOptions {
  std::string sysroot;
  std::string output_directory;
  std::vector<std::string> rule_files;
  bool use_debuginfod = false;
  std::vector<std::string> hosts;
};

/// Shared by run and watch.
struct WatchdogOptions {
  std::optional<Duration> stall_timeout;
  std::string progress_pattern;
};

/// Shared by stacks and attach.
struct CoreInputOptions {
  std::vector<std::string> paths;
  std::vector<std::string> debug_directories;
};

/// Shared by run and attach.
struct CoreSaveOptions {
  bool is_enabled = false;
  std::optional<uint64_t> size_limit;
};

/// Selects a stored finding. Shared by shrink and reproducer.
struct FindingSelector {
  std::string input_path;
  /// Empty selects the most frequent finding.
  std::string signature;
};

struct RunCommandOptions {
  bool print_json = false;
  /// The name of a built-in scenario, or the path of a plan file.
  std::string scenario;
  /// The arguments after "--".
  std::vector<std::string> command;
  std::optional<uint64_t> run_count;
  std::optional<Duration> time_limit;
  std::optional<unsigned> job_count;
  std::optional<Duration> run_timeout;
  bool until_failure = false;
  bool keep_hung_run = false;
  bool in_order = false;
  bool record_calls = false;
  bool has_chaos = false;
  std::optional<uint64_t> chaos_seed;
  std::string chaos_delays_file;
  std::vector<std::string> settings;
  std::vector<std::string> variations;
  /// The values of --try.
  std::vector<std::string> preset_names;
  std::vector<std::string> failure_patterns;
  std::string junit_file;
  std::string input_file;
  CoreSaveOptions core_saving;
  WatchdogOptions watchdog;
  CaptureOptions capture;
};

struct ResumeCommandOptions {
  bool print_json = false;
  std::string campaign_directory;
  std::optional<uint64_t> run_count;
  std::optional<Duration> time_limit;
  std::string junit_file;
};

struct StacksCommandOptions {
  bool print_json = false;
  std::vector<pid_t> pids;
  CoreInputOptions cores;
  std::string sysroot;
  bool names_only = false;
  bool with_all_frames = false;
  bool use_debuginfod = false;
};

struct AttachCommandOptions {
  bool print_json = false;
  std::vector<pid_t> pids;
  CoreInputOptions cores;
  CoreSaveOptions core_saving;
  /// A batch job's id, or Slurm's JOB.STEP.
  std::string job_step;
  /// Hidden options, which attach --job passes to the tasks that capture its nodes.
  std::optional<unsigned> first_node_index;
  std::optional<Duration> sampling_window;
  /// Hidden option of the helper that ssh starts on a node.
  bool serves_node_request = false;
  CaptureOptions capture;
};

struct WatchCommandOptions {
  bool print_json = false;
  std::vector<pid_t> pids;
  /// The arguments after "--".
  std::vector<std::string> command;
  /// Not null if `command` is given.
  harness::JobConnection* job_connection = nullptr;
  bool record_calls = false;
  std::string on_finding_script;
  std::optional<Duration> on_finding_timeout;
  std::optional<Duration> time_limit;
  WatchdogOptions watchdog;
  CaptureOptions capture;
};

struct ReportCommandOptions {
  bool print_json = false;
  std::string input_path;
  /// Merged with `input_path`.
  std::vector<std::string> additional_directories;
  std::string output_directory;
  std::vector<std::string> debug_directories;
  std::string junit_file;
};

struct CompareCommandOptions {
  bool print_json = false;
  std::string before_path;
  std::string after_path;
};

struct ShrinkCommandOptions {
  bool print_json = false;
  FindingSelector finding;
  std::optional<Duration> time_limit;
  bool skip_confirmation = false;
};

struct ReproducerCommandOptions {
  bool print_json = false;
  FindingSelector finding;
  std::string output_directory;
  bool verify = false;
  bool use_real_kernels = false;
  std::optional<uint64_t> run_count;
  std::optional<Duration> time_limit;
};

struct BundleCommandOptions {
  bool print_json = false;
  std::string input_directory;
  std::string output_file;
  std::string vendor;
  bool is_private = false;
  bool with_arguments = false;
  bool with_output = false;
  bool with_dumps = false;
  std::vector<std::string> added_files;
};

struct ScenariosCommandOptions {
  bool print_json = false;
};

struct DoctorCommandOptions {
  bool print_json = false;
  std::string sysroot;
};

}  // namespace hangtrap::cli
