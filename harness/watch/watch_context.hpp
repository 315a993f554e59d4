#pragma once

#include "harness/plan/configuration_matrix.hpp"

namespace hangtrap::harness {

/// The inputs of `watch -- COMMAND`. The referenced objects must outlive it.
struct WatchContext {
  const Plan& plan;
  const ConfigurationMatrix& matrix;
  const analysis::Rules& rules;
  /// The value of --out; can be empty.
  std::string output_path;
  Duration on_finding_timeout{};
  /// Writes a line to standard error. Can be called from any thread.
  std::function<void(const std::string& message)> log_message;
  std::function<std::string(const Snapshot& snapshot)> format_snapshot_summary;
  /// `snapshot` can be null.
  std::function<std::string(const Run& run, const Snapshot* snapshot)> format_run_summary;
};

}  // namespace hangtrap::harness
