#include "analysis/failures/reported_failure.hpp"

#include "analysis/diagnosis/signature.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {

std::string trim_reported_text(std::string_view text) {
  return std::string(os::trim_whitespace(text).substr(0, max_reported_text_length));
}

std::optional<SourceLocation> parse_file_and_line(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || colon == 0) return std::nullopt;
  const auto line = os::parse_integer<int>(text.substr(colon + 1));
  if (!line) return std::nullopt;
  return SourceLocation{.file = trim_reported_text(text.substr(0, colon)), .line = line};
}

std::string normalize_failure_message(std::string_view message) {
  static const Regex varying(
      R"('[^']*'|"[^"]*"|\S*/\S+|\b0x[[:xdigit:]]+|\b[[:xdigit:]]{8,}\b|-?\d[\d.]*(e[-+]?\d+)?( ?([KMGT]i?B|bytes))?)");
  static const Regex number_list("#(, #)+");
  return number_list.replace_all(varying.replace_all(std::string(message), "#"), "#");
}

std::string build_failure_key(const ReportedFailure& failure) {
  const SourceLocation location = failure.location.value_or(SourceLocation{});
  // tempfile and mktemp generate such names for scripts.
  static const Regex temporary_name(R"(^tmp[\w.]{8,})");
  return fmt::format("{} {}:{} {}", failure.exception_type,
                     temporary_name.replace_all(std::string(os::get_file_name(location.file)), "#"),
                     location.line.value_or(0), failure.signature_detail);
}

std::string compute_failure_signature(const ReportedFailure& failure) {
  // Other numbers in a test's name identify its parameters.
  static const Regex varying(R"(/tmp/[^\s\]:]+|\b0x[[:xdigit:]]{9,})");
  return compute_stack_signature(
      failure.is_timeout ? "test timeout" : "reported failure",
      {varying.replace_all(failure.test, "#") + '\n' + build_failure_key(failure)});
}

}  // namespace hangtrap::analysis
