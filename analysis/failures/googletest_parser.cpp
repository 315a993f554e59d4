#include "analysis/failures/googletest_parser.hpp"

#include "analysis/diagnosis/failure_message.hpp"

namespace hangtrap::analysis {

void GoogleTestParser::parse_line(std::string_view line) {
  constexpr std::string_view assertion_suffix = ": Failure";
  if (is_in_message_) {
    is_in_message_ =
        (current_.message.empty() ? !line.empty() && !line.starts_with("[ ") : line.starts_with(' ')) &&
        current_.message.size() < max_reported_text_length / 2;
    if (is_in_message_)
      current_.message = trim_reported_text(current_.message + ' ' + trim_reported_text(line));
  }
  // A marker follows the test's own output on the same line if that output has no final newline.
  const auto started_test = find_text_after_last(line, "[ RUN      ] ");
  const auto failed_test = find_text_after_last(line, "[  FAILED  ] ");
  if (failed_test && !first_failure_) {
    const std::string_view name = failed_test->substr(0, failed_test->find_first_of(", "));
    // The summary has the same marker, as in "[  FAILED  ] 1 test, listed below".
    if (name.find('.') != std::string_view::npos)
      first_failure_.emplace(current_).test = trim_reported_text(name);
  }
  if (started_test || failed_test || find_text_after_last(line, "[       OK ] ") ||
      find_text_after_last(line, "[  SKIPPED ] ")) {
    current_ = {.test = trim_reported_text(started_test.value_or(""))};
    has_failed_assertion_ = is_in_message_ = false;
  } else if (line.ends_with(assertion_suffix) && !has_failed_assertion_) {
    line.remove_suffix(assertion_suffix.size());
    current_.location = parse_file_and_line(line);
    has_failed_assertion_ = is_in_message_ = current_.location || line.ends_with("unknown file");
  }
}

std::optional<ReportedFailure> GoogleTestParser::find_failure() const {
  return first_failure_ || current_.test.empty() ? first_failure_ : current_;
}

}  // namespace hangtrap::analysis
