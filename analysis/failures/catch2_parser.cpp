#include "analysis/failures/catch2_parser.hpp"

#include <utility>

namespace hangtrap::analysis {
namespace {

constexpr int max_catch2_header_line_count = 30;
/// Catch2 wraps text at a word boundary before column 80.
constexpr size_t min_wrapped_line_length = 40;

bool is_catch2_separator(std::string_view line, char character) {
  return line.size() >= min_wrapped_line_length &&
         line.find_first_not_of(character) == std::string_view::npos;
}

}  // namespace

void Catch2Parser::parse_header_line(std::string_view line) {
  --remaining_header_line_count_;
  if (is_catch2_separator(line, '.')) {
    current_test_ = previous_name_;
    remaining_header_line_count_ = 0;
  } else if (name_.empty()) {
    name_ = trim_reported_text(line);
    const size_t colon = line.find(": ");
    continuation_indent_ = colon == std::string_view::npos ? 0 : colon + 2;
  } else if (continuation_indent_ == line.find_first_not_of(' ')) {
    name_ = trim_reported_text(name_ + ' ' + trim_reported_text(line));
  } else {
    continuation_indent_.reset();
  }
  if (line.size() < min_wrapped_line_length) continuation_indent_.reset();
}

void Catch2Parser::parse_line(std::string_view line) {
  constexpr std::string_view assertion_suffix = ": FAILED:";
  if (is_in_message_) {
    std::string& message = first_failure_->message;
    is_in_message_ = !line.empty() && message.size() < max_reported_text_length / 2;
    if (is_in_message_) message = trim_reported_text(message + ' ' + trim_reported_text(line));
  }
  if (is_catch2_separator(line, '-')) {
    previous_name_ = std::exchange(name_, {});
    remaining_header_line_count_ = max_catch2_header_line_count;
  } else if (remaining_header_line_count_ > 0) {
    parse_header_line(line);
  } else if (line == "due to a fatal error condition:") {
    crashed_test_ = current_test_;
  } else if (line.ends_with(assertion_suffix) && !first_failure_ && !current_test_.empty()) {
    line.remove_suffix(assertion_suffix.size());
    first_failure_ = {.test = current_test_, .location = parse_file_and_line(line)};
    is_in_message_ = true;
  }
}

}  // namespace hangtrap::analysis
