#pragma once

#include "analysis/failures/program_output_parser.hpp"

namespace hangtrap::analysis {

/// Parses ctest's progress lines, and the output of tests that --verbose or --output-on-failure shows.
class CtestParser {
 public:
  /// Unless `needs_every_line`, only lines that contain one of these, or a marker of ProgramOutputParser,
  /// affect the parser.
  static constexpr std::string_view markers[] = {"Start ", "Test ", "% tests passed"};

  /// Returns true if `line` is from ctest or from one of its tests.
  bool parse_line(std::string_view line);
  bool needs_every_line() const;

  /// Returns the tests that started and did not finish, in the order in which they started.
  std::vector<std::string> list_running_tests() const;
  /// Returns the parser of the test that printed `line`, or null.
  const ProgramOutputParser* find_output_parser(std::string_view line) const;
  /// Returns a test that timed out, or else the failed test with the lowest number, since the order of
  /// results varies with -j. The test's own output can provide a more specific name.
  std::optional<ReportedFailure> find_failure() const;

 private:
  struct Test {
    unsigned number = 0;
    std::string name;
    /// For example "Failed", "Timeout" or "Exception: SegFault".
    std::string status;
    ProgramOutputParser output;
  };

  void parse_result_line(std::string_view line);

  /// "Test project" has been printed, and the totals have not.
  bool is_active_ = false;
  std::vector<Test> running_tests_;
  std::vector<Test> failed_tests_;
  /// The following lines are the output of the last of `failed_tests_`.
  bool is_in_failure_output_ = false;
};

}  // namespace hangtrap::analysis
