#include "analysis/diagnosis/failure_message.hpp"

#include <optional>

#include "analysis/regex.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_failure_message_length = 2000;

std::string extract_first_line(std::string_view text) {
  return std::string(os::trim_whitespace(os::take_until(text, '\n')).substr(0, max_failure_message_length));
}

}  // namespace

std::optional<std::string_view> find_text_after_last(std::string_view text, std::string_view marker) {
  const size_t found = text.rfind(marker);
  return found != std::string_view::npos ? std::optional(text.substr(found + marker.size())) : std::nullopt;
}

std::optional<std::string> extract_torchrun_message(std::string_view output_tail) {
  const size_t launcher_line = output_tail.rfind(" failed (exitcode: ");
  if (launcher_line == std::string_view::npos ||
      output_tail.find(".ChildFailedError", launcher_line) == std::string_view::npos)
    return std::nullopt;
  // torchrun's own log lines have a severity and a date, as in "W0109 19:41:07.123000".
  static const Regex log_line(R"((?m)^([IWE]\d{4} [\d:.]+ |[A-Z]+:torch\.distributed).*$)");
  const std::string rank_output = log_line.replace_all(
      std::string(output_tail.substr(0, output_tail.rfind('\n', launcher_line) + 1)), "");
  const std::string message = extract_failure_message(rank_output).text;
  const std::string_view status = output_tail.substr(launcher_line);
  return "a rank " + extract_first_line(status.substr(0, status.find(')') + 1)) +
         (message.empty() ? "" : ": " + message);
}

FailureMessage extract_failure_message(std::string_view output_tail) {
  // The exception type is included in bundles, so accept only a valid type name.
  static const Regex type_name(R"([A-Za-z_][\w:]*(<[\w:<>,*& ]*>)?)");
  // libstdc++ and libc++ each print the exception before they abort.
  if (auto rest = find_text_after_last(output_tail, "terminate called after throwing an instance of '")) {
    const std::string type = extract_first_line(os::take_until(*rest, '\''));
    if (type_name.matches_fully(type))
      return {extract_first_line(find_text_after_last(*rest, "what():").value_or("")), type};
  }
  if (const auto rest = find_text_after_last(output_tail, " uncaught exception of type ")) {
    const std::string line = extract_first_line(*rest);
    const size_t colon = line.find(": ");
    const std::string type = line.substr(0, colon);
    if (type_name.matches_fully(type))
      return {colon != std::string::npos ? line.substr(colon + 2) : "", type};
  }
  static const Regex error_keyword("(?i)error|fail|assert|exception|fatal|skip|Sanitizer|cannot");
  std::string_view last_line;
  std::string_view last_error_line;
  while (!output_tail.empty()) {
    const std::string_view line = os::trim_whitespace(os::take_until(output_tail, '\n'));
    if (!line.empty()) last_line = line;
    if (error_keyword.is_found_in(line)) last_error_line = line;
  }
  return {extract_first_line(last_error_line.empty() ? last_line : last_error_line)};
}

std::vector<StatusText> extract_runtime_errors(std::string_view output, const Rules& rules) {
  constexpr size_t max_error_count = 5;
  std::vector<StatusText> errors;
  for (const Regex& rule : rules.errors) {
    for (std::string_view rest = output; errors.size() < max_error_count;) {
      const auto found = rule.find_first(rest);
      if (!found || found->empty()) break;
      if (std::count(errors.begin(), errors.end(), *found) == 0) errors.emplace_back(*found);
      rest = {found->end(), rest.end()};
    }
  }
  return errors;
}

}  // namespace hangtrap::analysis
