#pragma once

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"

// The campaign that the user requests, through options or a plan file. It is stored for `resume` and
// `shrink`.
namespace hangtrap::harness {

struct Assignment {
  /// A parameter, or "env.NAME".
  std::string name;
  std::string value;
  bool unsets = false;
  /// True for a secret, whose value is not stored.
  bool is_withheld = false;

  bool is_variable() const { return name.starts_with("env."); }
  std::string get_variable_name() const { return name.substr(4); }
  /// Does nothing if this assignment is a parameter.
  void apply_to(std::vector<std::string>& environment) const;
};
BOOST_DESCRIBE_STRUCT(Assignment, (), (name, value, unsets, is_withheld))

struct FactorLevel {
  std::string label;
  std::vector<Assignment> assignments;
};
BOOST_DESCRIBE_STRUCT(FactorLevel, (), (label, assignments))

struct Factor {
  std::string name;
  std::vector<FactorLevel> levels;
  /// True if the levels are named sets of assignments, and not values of `name`.
  bool has_named_levels = false;
};
BOOST_DESCRIBE_STRUCT(Factor, (), (name, levels, has_named_levels))
HANGTRAP_STORED_NAME(&Factor::has_named_levels, "has_sets")

/// Shell commands.
struct Hooks {
  std::string setup, cleanup, before_each, after_each, health, recover, on_finding;
};
BOOST_DESCRIBE_STRUCT(Hooks, (), (setup, cleanup, before_each, after_each, health, recover, on_finding))

struct Plan {
  int format = format_version;
  std::string scenario;
  std::vector<std::string> command;
  /// If two have the same name, the later one takes precedence.
  std::vector<Assignment> settings;
  std::vector<Factor> factors;
  /// The number of runs per configuration.
  std::optional<uint64_t> runs;
  std::optional<Duration> time_limit;
  unsigned jobs = 1;
  bool in_order = false;
  bool until_failure = false;
  /// If given, only a failure with this signature ends the campaign.
  std::string until_signature;
  bool keep = false;
  bool record = false;
  std::optional<Duration> stall;
  std::optional<Duration> timeout;
  std::string progress;
  std::vector<std::string> fail_on;
  Hooks hooks;
  std::string input;
  std::string sysroot;
  std::vector<std::string> rule_files;
  bool ask_debuginfod = false;
  std::vector<std::string> hosts;
  std::string directory;
  std::vector<std::string> environment;
  /// The hashes of the program's files, by path.
  std::vector<Assignment> fingerprints;
  bool save_core = false;
  std::optional<uint64_t> core_size_limit;

  /// These replace any setting or factor with the same name.
  void set_assignment(Assignment assignment);
  void set_factor(Factor factor);
};
BOOST_DESCRIBE_STRUCT(Plan, (),
                      (format, scenario, command, settings, factors, runs, time_limit, jobs, in_order,
                       until_failure, until_signature, keep, record, stall, timeout, progress, fail_on, hooks,
                       input, sysroot, rule_files, ask_debuginfod, hosts, directory, environment,
                       fingerprints, save_core, core_size_limit))

// The following functions throw on invalid input, with a message that states the cause.

/// The value "unset" removes a variable.
Assignment make_assignment(std::string name, std::string value);
Factor make_factor(const std::string& name, const std::vector<std::string>& values);
/// Parses NAME=VALUE.
Assignment parse_setting(std::string_view text);
/// Parses NAME=A,B,[C,D].
Factor parse_factor(std::string_view text);
/// Returns the predefined --try factor `name`. It includes a level "none" unless its levels are installation
/// directories.
Factor make_preset_factor(const std::string& name, const analysis::Rules& rules, const std::string& sysroot);
/// Replaces ${NAME} with its value in the current environment. Throws if a variable is unset, unless the
/// reference is a whole entry of a search path.
std::string expand_variables(std::string_view value);

Plan read_plan_file(const std::string& path, const analysis::Rules& rules, const std::string& sysroot);

}  // namespace hangtrap::harness
