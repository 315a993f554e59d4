#pragma once

#include <unordered_set>

#include "analysis/rules.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::analysis {

/// Classifies modules and names as public (from the system, a vendor or hangtrap) or as the user's. Anything
/// unknown is the user's.
class PublicCode {
 public:
  /// `rules` are hangtrap's built-in rules. `scenario` is the name of the scenario that was run, or empty.
  PublicCode(const Rules& rules, std::string scenario) : rules_(rules), scenario_(std::move(scenario)) {}

  /// Adds the functions and source files of the public modules in `snapshot`.
  void add_snapshot(const Snapshot& snapshot);

  bool has_module(std::string_view path) const;
  bool has_name(const std::string& name) const;
  bool has_source(const std::string& file) const { return sources_.contains(file); }
  bool has_status(std::string_view text) const;
  /// Whether `name` is the file name of a process's executable. That name is the user's, but is not a secret.
  bool is_program_name(const std::string& name) const { return program_names_.contains(name); }
  /// Whether `name` is the name of a built-in [[known]] rule or the role of a built-in [[idle]] rule.
  bool has_rule(std::string_view name) const;
  /// Returns the built-in --try set called `name`, or null.
  const PresetRule* find_trial_rule(const std::string& name) const;
  bool is_scenario() const { return !scenario_.empty(); }

 private:
  const Rules& rules_;
  std::string scenario_;
  std::unordered_set<std::string> functions_;
  std::unordered_set<std::string> sources_;
  std::unordered_set<std::string> program_names_;
};

/// Whether `path` is a GPU vendor's library, such as a runtime, a compiler or a math library.
bool is_gpu_library(std::string_view path);

}  // namespace hangtrap::analysis
