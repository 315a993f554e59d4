#pragma once

#include "analysis/failures/catch2_parser.hpp"
#include "analysis/failures/googletest_parser.hpp"
#include "analysis/failures/pytest_parser.hpp"
#include "analysis/failures/unittest_parser.hpp"

namespace hangtrap::analysis {

/// Parses the output of one program, which can use any of the supported test frameworks, or none.
class ProgramOutputParser {
 public:
  /// Unless `needs_every_line`, only lines that contain one of these affect the parser.
  static std::vector<std::string_view> list_markers();

  void parse_line(std::string_view line);
  bool needs_every_line() const;

  /// Returns the test that started and did not finish, or "".
  const std::string& get_running_test() const;
  /// Returns the failed test, or else the uncaught exception. An exception that the program may have handled
  /// counts only if `last_error_line` is its message.
  std::optional<ReportedFailure> find_failure(std::string_view last_error_line) const;
  const LauncherReportParser& get_launcher_report() const { return launcher_; }

 private:
  GoogleTestParser googletest_;
  Catch2Parser catch2_;
  PytestParser pytest_;
  UnittestParser unittest_;
  PythonTracebackParser python_;
  LauncherReportParser launcher_;
};

}  // namespace hangtrap::analysis
