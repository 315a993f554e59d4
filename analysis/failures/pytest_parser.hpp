#pragma once

#include "analysis/failures/python_traceback_parser.hpp"

namespace hangtrap::analysis {

/// Parses the failure reports and the short summary of the first pytest session that has any, and the stack
/// dump of pytest-timeout's thread method.
class PytestParser {
 public:
  /// Unless `needs_every_line`, only lines that contain one of these affect the parser.
  static constexpr std::string_view markers[] = {"=====", "+ Timeout +"};

  void parse_line(std::string_view line);
  bool needs_every_line() const { return section_ != Section::none && section_ != Section::finished; }

  /// Returns a test that timed out, or else the first that failed, or else the first with an error.
  std::optional<ReportedFailure> find_failure() const;

 private:
  enum class Section { none, failures, errors, other, summary, stack_dump, finished };

  /// The reports of one section. The summary lists the same tests in the same order.
  struct ReportList {
    std::vector<ReportedFailure> reports;
    size_t summary_line_count = 0;
  };

  bool parse_section_title(std::string_view line);
  void parse_report_line(std::vector<ReportedFailure>& reports, std::string_view line);
  void parse_summary_line(std::string_view line);
  void parse_stack_dump_line(std::string_view line);

  Section section_ = Section::none;
  ReportList failures_, errors_;
  /// False in a report's captured output.
  bool is_in_traceback_ = false;
  bool is_in_exception_text_ = false;
  /// For --tb=native.
  PythonTracebackParser traceback_parser_;
  /// The stack that is being parsed has a frame of pytest, so it belongs to the thread that runs the test.
  bool is_in_test_thread_ = false;
  std::optional<ReportedFailure> dumped_test_;
};

}  // namespace hangtrap::analysis
