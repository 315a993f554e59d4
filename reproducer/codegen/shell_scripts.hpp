#pragma once

#include "evidence/campaign.hpp"
#include "evidence/named_file.hpp"

// The shell scripts that accompany every reproducer's source.
namespace hangtrap::reproducer {

struct BuildSpec {
  std::string name;
  std::string runtime;
  std::string source;
  std::string flags;
  /// Shell-quoted.
  std::string parameters;
};

/// The configuration that failed, and its failure rate.
struct FailureConditions {
  const Configuration& configuration;
  uint64_t failure_count = 0;
  uint64_t run_count = 0;
  /// The no-progress duration that counts as a hang.
  Duration hang_timeout{};

  /// Returns the run count at which five failures are expected, but at least 10.
  uint64_t get_suggested_run_count() const;
};

/// Returns build.sh and loop.sh.
std::vector<NamedFile> generate_shell_scripts(const BuildSpec& build_spec,
                                              const FailureConditions& conditions);

/// The result of loop.sh, parsed from its output.
struct LoopScriptResult {
  std::string message;
  bool has_failed = false;

  explicit LoopScriptResult(std::string_view output);
  bool matches_outcome(const Run& run) const;
};

/// `output_directory` must be new or empty.
void write_files(const std::vector<NamedFile>& files, const std::string& output_directory);

}  // namespace hangtrap::reproducer
