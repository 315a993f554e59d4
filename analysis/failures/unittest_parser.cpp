#include "analysis/failures/unittest_parser.hpp"

#include "analysis/regex.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {

void UnittestParser::parse_line(std::string_view line) {
  constexpr size_t separator_length = 70;
  const bool is_separator =
      line.size() == separator_length && line.find_first_not_of('=') == std::string_view::npos;
  if (state_ == State::in_report) {
    if (is_separator || line.starts_with("Ran ")) state_ = State::finished;
    traceback_parser_.parse_line(line);
  } else if (state_ != State::finished && is_separator) {
    state_ = State::after_separator;
  } else if (state_ == State::after_separator) {
    static const Regex title(R"(^(FAIL|ERROR): \w+ \([\w.]+\))");
    state_ = title.is_found_in(line) ? State::in_report : State::searching;
    if (state_ != State::in_report) return;
    os::take_until(line, ' ');
    const std::string suffix = '.' + std::string(os::take_until(line, ' '));
    const std::string name(os::take_until(line, ')').substr(1));
    // Before Python 3.11 the parentheses contain only the class.
    test_ = trim_reported_text(name.ends_with(suffix) ? name : name + suffix);
  }
}

std::optional<ReportedFailure> UnittestParser::find_failure() const {
  if (test_.empty()) return std::nullopt;
  ReportedFailure failure = traceback_parser_.find_last_exception().value_or(ReportedFailure{});
  failure.test = test_;
  // An assertion's message contains the compared values.
  if (failure.exception_type == "AssertionError") failure.signature_detail.clear();
  return failure;
}

}  // namespace hangtrap::analysis
