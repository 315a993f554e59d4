#pragma once

#include "analysis/failures/python_traceback_parser.hpp"

namespace hangtrap::analysis {

/// Parses the first failure report of Python's unittest.
class UnittestParser {
 public:
  /// Unless `needs_every_line`, only lines that contain one of these affect the parser.
  static constexpr std::string_view markers[] = {"====="};

  void parse_line(std::string_view line);
  bool needs_every_line() const { return state_ == State::after_separator || state_ == State::in_report; }

  std::optional<ReportedFailure> find_failure() const;

 private:
  enum class State { searching, after_separator, in_report, finished };

  State state_ = State::searching;
  std::string test_;
  PythonTracebackParser traceback_parser_;
};

}  // namespace hangtrap::analysis
