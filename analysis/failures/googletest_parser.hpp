#pragma once

#include "analysis/failures/reported_failure.hpp"

namespace hangtrap::analysis {

/// Parses the output of GoogleTest's default and brief printers.
class GoogleTestParser {
 public:
  /// Unless `needs_every_line`, only lines that contain one of these affect the parser.
  static constexpr std::string_view markers[] = {"RUN      ] ", "OK ] ", "FAILED  ] ", "SKIPPED ] ",
                                                 "Failure"};

  void parse_line(std::string_view line);
  bool needs_every_line() const { return is_in_message_; }

  const std::string& get_running_test() const { return current_.test; }
  /// Returns the first test that failed, or else a test that started and did not finish.
  std::optional<ReportedFailure> find_failure() const;

 private:
  ReportedFailure current_;
  bool has_failed_assertion_ = false;
  bool is_in_message_ = false;
  std::optional<ReportedFailure> first_failure_;
};

}  // namespace hangtrap::analysis
