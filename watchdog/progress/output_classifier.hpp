#pragma once

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "analysis/rules.hpp"

namespace hangtrap::watchdog {

enum class OutputProgress {
  none,
  /// A line that has been seen before and is not a non-progress line.
  repeated_line,
  new_line,
};

/// Determines whether a stream of output shows progress.
class OutputClassifier {
 public:
  /// If `progress_pattern` is set, lines that match it count as new, and all others are ignored.
  OutputClassifier(const analysis::Rules& rules, analysis::Regex progress_pattern)
      : rules_(&rules), progress_pattern_(std::move(progress_pattern)) {}

  OutputProgress classify_output(std::string_view bytes);
  /// Classifies text that has had no newline since the last call, such as a row of dots.
  OutputProgress classify_partial_line();
  /// Makes take_ignored_byte_count exact, except in large blocks of output.
  void set_classifies_every_line(bool value) { classifies_every_line_ = value; }
  /// Returns the size of the non-progress lines since the last call.
  uint64_t take_ignored_byte_count() { return std::exchange(ignored_byte_count_, 0); }

 private:
  OutputProgress classify_line(std::string_view line);

  const analysis::Rules* rules_;
  analysis::Regex progress_pattern_;
  std::string partial_line_;
  bool classifies_every_line_ = false;
  uint64_t ignored_byte_count_ = 0;
  bool has_grown_ = false;
  bool was_pending_ = false;
  /// By hash: the result for each line when it is repeated, and the lines with their variable parts removed.
  std::unordered_map<size_t, OutputProgress> seen_lines_;
  std::unordered_set<size_t> normalized_lines_;
};

}  // namespace hangtrap::watchdog
