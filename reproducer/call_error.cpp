#include "reproducer/call_error.hpp"

#include "os/text_fields.hpp"

namespace hangtrap::reproducer {

std::optional<CallError> parse_call_error(std::string_view output_line) {
  while (!output_line.empty()) {
    if (os::take_until(output_line, ' ') != "line") continue;
    std::string_view fields = output_line;
    const auto source_line = os::parse_integer<size_t>(os::take_until(fields, ' '));
    if (!source_line || os::take_until(fields, ' ') != "returned") continue;
    // A status code without a trailing space may have been truncated.
    if (fields.find(' ') == std::string_view::npos) break;
    if (const auto status_code = os::parse_integer<int64_t>(os::take_until(fields, ' ')))
      return CallError{*source_line, *status_code};
  }
  return std::nullopt;
}

}  // namespace hangtrap::reproducer
