#pragma once

#include "analysis/regex.hpp"
#include "evidence/diagnosis.hpp"

// The contents of rules.toml. docs/diagnosis.md explains each key.
namespace hangtrap::analysis {

/// The software layer to which a module belongs.
BOOST_DEFINE_ENUM_CLASS(CodeLayer, program, system, gpu, parallel, compiler)

/// A multiple of a duration in healthy runs, but at least `minimum`.
struct ScaledTimeout {
  double multiplier = 1;
  Duration minimum{};

  Duration compute_timeout(Duration healthy_duration) const {
    return std::max(minimum, std::chrono::duration_cast<Duration>(healthy_duration * multiplier));
  }
};

struct Limits {
  ScaledTimeout snapshot_delay;
  Duration max_snapshot_delay{};
  ScaledTimeout hang_timeout;
  /// With fewer passing runs than this, the minimum of `hang_timeout` is raised toward `no_baseline_timeout`.
  uint64_t hang_timeout_pass_count = 1;
  /// The limit on a run's duration, as a multiple of the longest passing run.
  ScaledTimeout overdue_timeout;
  /// With fewer passing runs than this, `overdue_timeout` is raised in proportion.
  uint64_t overdue_pass_count = 1;
  Duration first_gpu_run_timeout{};
  Duration no_baseline_timeout{};
  ScaledTimeout known_hang_timeout;
  uint64_t known_hang_min_count = 0;
  uint64_t full_timeout_interval = 0;
  Duration own_baseline_delay{};
  double max_extension_factor = 1;
  Duration stopped_timeout{};
  Duration termination_grace_period{};
  /// The time that a run which handles SIGTERM has to exit, after hangtrap itself has received that signal.
  Duration checkpoint_timeout{};
  /// The time that an unresponsive output directory has to recover, while the campaign has runs left.
  Duration storage_timeout{};
  /// Timeouts of the health probe and of a plan's commands.
  Duration health_probe_timeout{};
  Duration command_timeout{};
  /// The time that the nodes of a Slurm job have to send their snapshots.
  Duration node_capture_timeout{};
  /// Up to this node count, each node has its own srun, which no other node can delay or fail.
  uint64_t max_node_launch_count = 1;
};

/// Every condition that is set must hold.
struct ThreadMatch {
  Regex process;
  Regex thread;
  Regex function;
  Regex module;
  Regex call;
  /// Matches the module of the outermost frame outside the system layer.
  Regex entry_module;
  /// Matches NAME=VALUE for any GPU-related variable of the process.
  Regex variable;
  /// Matches only if the stack has no frame of the program's own code.
  bool library_only = false;
  /// Matches only if `module` matches every frame outside the system layer.
  bool module_only = false;
};

/// Matches output lines that do not count as progress when they repeat.
struct NonProgressRule {
  Regex line;
  /// If true, lines that differ in their numbers are distinct.
  bool compares_numbers = false;
  /// If true, the first occurrence of a line is not progress either.
  bool is_ignored = false;
};

struct LogRule {
  std::string event;
  Regex line;
  /// Matches a further part of the line, after the process name, that bundles may contain.
  Regex detail;
};

/// Matches the kernel log lines of a GPU driver.
struct DriverErrorRule {
  Regex line;
  /// If true, the line is not an error, whatever its level.
  bool is_ignored = false;
};

struct ModuleRule {
  CodeLayer layer = CodeLayer::program;
  Regex name;
};

struct IdleRule {
  std::string role;
  ThreadMatch match;
  /// If true, the thread busy-waits by design, so it is also idle while it runs.
  bool is_busy_waiting = false;
};

struct KnownHangRule {
  KnownHang text;
  std::optional<HangKind> kind;
  std::optional<HangTag> tag;
  ThreadMatch match;
};

/// A named set of variable settings for --try.
struct PresetRule {
  std::string name;
  /// Each element is one level: space-separated variable assignments.
  std::vector<std::string> settings;
  /// If set, each directory that matches this glob is a level instead, and {} in `settings` is replaced with
  /// its path.
  std::string directory_glob;
};

struct Rules {
  Limits limits;
  std::vector<NonProgressRule> non_progress_rules;
  std::vector<ModuleRule> modules;
  std::vector<IdleRule> idle;
  std::vector<KnownHangRule> known_hangs;
  std::vector<LogRule> log;
  std::vector<DriverErrorRule> driver_errors;
  std::vector<PresetRule> trials;
  std::vector<Regex> errors;

  /// Inserts the rules in `toml` before the existing ones. Errors are thrown with `file_name` and the line
  /// number.
  void add_file(std::string_view toml, const std::string& file_name,
                RegexCompilation compilation = RegexCompilation::immediate);

  CodeLayer get_module_layer(std::string_view module_path) const;
};

}  // namespace hangtrap::analysis
