#pragma once

#include "analysis/failures/reported_failure.hpp"

namespace hangtrap::analysis {

/// Parses the output of the console reporter of Catch2 2 and 3.
class Catch2Parser {
 public:
  /// Unless `needs_every_line`, only lines that contain one of these affect the parser.
  static constexpr std::string_view markers[] = {"--------------------", "FAILED:", "fatal error condition"};

  void parse_line(std::string_view line);
  bool needs_every_line() const { return remaining_header_line_count_ > 0 || is_in_message_; }

  /// Returns the test in which Catch2 reported a fatal signal.
  const std::string& get_crashed_test() const { return crashed_test_; }
  const std::optional<ReportedFailure>& find_failure() const { return first_failure_; }

 private:
  void parse_header_line(std::string_view line);

  /// A header is a line of dashes, the names of the test and its sections, another line of dashes, a location
  /// and a line of dots. These are the names that follow the last two lines of dashes.
  std::string name_, previous_name_;
  /// Set if the next line can continue `name_`.
  std::optional<size_t> continuation_indent_;
  int remaining_header_line_count_ = 0;
  std::string current_test_;
  std::string crashed_test_;
  bool is_in_message_ = false;
  std::optional<ReportedFailure> first_failure_;
};

}  // namespace hangtrap::analysis
