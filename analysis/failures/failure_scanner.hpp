#pragma once

#include "analysis/failures/ctest_parser.hpp"
#include "evidence/snapshot.hpp"

namespace hangtrap::analysis {

/// Follows a run's output to find its running tests, its failed test and its uncaught Python exception.
class FailureScanner {
 public:
  /// Returns false if no line of `text` can affect the scanner. Much faster than scanning each line.
  bool is_relevant(std::string_view text) const;
  /// `line` has no color codes and no line ending.
  void scan_line(std::string_view line);

  /// Returns the test that started and did not finish, or "" if there are none or several.
  std::string get_running_test() const;
  /// Returns the GoogleTest case in which `line` was printed, or "". `line` is the next or the last line.
  const std::string& get_printing_test(std::string_view line) const;
  /// See ProgramOutputParser::find_failure.
  std::optional<ReportedFailure> find_failure(std::string_view last_error_line = {}) const;
  /// Returns the first failed rank that a launcher has reported.
  std::optional<uint32_t> find_reported_rank() const;
  /// Returns true if ctest or pytest-timeout reported that it ended a test for a timeout. `find_failure` then
  /// returns that test.
  bool has_timed_out_test() const;

  /// Sets Process::test for the processes that run a test, unless it is already set.
  void assign_running_tests(std::vector<Process>& processes) const;

 private:
  CtestParser ctest_;
  ProgramOutputParser program_;
};

/// Returns the test that the root cause of `diagnosis` belongs to, according to Process::test.
LabelText find_diagnosed_test(const Snapshot& snapshot, const Diagnosis& diagnosis);

}  // namespace hangtrap::analysis
