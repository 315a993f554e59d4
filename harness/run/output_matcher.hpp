#pragma once

#include <map>

#include "analysis/failures/failure_scanner.hpp"
#include "analysis/regex.hpp"
#include "evidence/campaign.hpp"

namespace hangtrap::harness {

/// Passes every line of a run's output to a FailureScanner and matches it against the --fail-on patterns,
/// including lines that the log omits.
class OutputMatcher {
 public:
  explicit OutputMatcher(const std::vector<analysis::Regex>& patterns);

  void scan_output(std::string_view bytes);
  /// Adds the matches to `run`, and marks it as failed if its outcome is pass or fail.
  void apply_matches(Run& run);

  const analysis::FailureScanner& get_failure_scanner() const { return failure_scanner_; }

 private:
  void scan_line(std::string_view line);
  void match_patterns(std::string_view line, const std::string& previous_test);
  bool needs_line_scan(std::string_view lines) const;

  const std::vector<analysis::Regex>& patterns_;
  /// Multiline versions of `patterns_`: each matches a block of lines if its pattern matches any of those
  /// lines.
  std::vector<analysis::Regex> block_filters_;
  std::string partial_line_;
  analysis::FailureScanner failure_scanner_;
  std::vector<OutputMatch> matches_;
  std::map<std::string, size_t> match_indexes_;
  /// The matched part of the first matching line.
  std::string first_matched_text_;
  bool has_dropped_matches_ = false;
};

}  // namespace hangtrap::harness
