#include "analysis/failures/ctest_parser.hpp"

#include "analysis/diagnosis/failure_message.hpp"
#include "analysis/regex.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_tracked_ctest_count = 1000;

/// Removes "12: " from the start of `line`, and returns the number.
std::optional<unsigned> take_ctest_number(std::string_view& line) {
  const auto number = os::parse_integer<unsigned>(os::trim_whitespace(os::take_until(line, ':')));
  if (line.starts_with(' ')) line.remove_prefix(1);
  return number;
}

}  // namespace

void CtestParser::parse_result_line(std::string_view line) {
  static const Regex status_and_duration(R"( \.*(\*\*\*|   Passed).*$)");
  static const Regex duration(R"( *[\d.]+ sec$)");
  os::take_until(line, '#');
  const unsigned number = take_ctest_number(line).value_or(0);
  const auto suffix = status_and_duration.find_first(line);
  if (!suffix) return;
  Test test{.number = number};
  if (const auto running = std::ranges::find(running_tests_, number, &Test::number);
      running != running_tests_.end()) {
    test = std::move(*running);
    running_tests_.erase(running);
  }
  test.name = trim_reported_text(line.substr(0, line.size() - suffix->size()));
  test.status =
      duration.replace_all(trim_reported_text(find_text_after_last(*suffix, "***").value_or("")), "");
  // With --repeat, the last result of a test counts.
  std::erase_if(failed_tests_,
                [&](const Test& other) { return other.number == number && other.name == test.name; });
  is_in_failure_output_ = !test.status.empty() && test.status != "Skipped" &&
                          !test.status.ends_with("(Disabled)") &&
                          failed_tests_.size() < max_tracked_ctest_count;
  if (is_in_failure_output_) failed_tests_.push_back(std::move(test));
}

bool CtestParser::parse_line(std::string_view line) {
  if (!is_active_) return is_active_ = line.starts_with("Test project ");
  static const Regex start_line(R"(^ +Start +\d+: )");
  static const Regex result_line(R"(^ *(\d+/\d+)? +Test +#\d+: .* sec$)");
  static const Regex totals_line(R"(^\d+% tests passed)");
  std::string_view text = line;
  if (start_line.is_found_in(line)) {
    text.remove_prefix(text.find(markers[0]) + markers[0].size());
    const unsigned number = take_ctest_number(text).value_or(0);
    std::erase_if(running_tests_, [&](const Test& test) { return test.number == number; });
    if (running_tests_.size() < max_tracked_ctest_count)
      running_tests_.push_back({number, trim_reported_text(text)});
    is_in_failure_output_ = false;
  } else if (result_line.is_found_in(line)) {
    parse_result_line(line);
  } else if (totals_line.is_found_in(line)) {
    is_active_ = is_in_failure_output_ = false;
    running_tests_.clear();
  } else if (const auto test =
                 std::ranges::find(running_tests_, take_ctest_number(text).value_or(0), &Test::number);
             test != running_tests_.end()) {
    test->output.parse_line(text);
  } else if (is_in_failure_output_) {
    failed_tests_.back().output.parse_line(line);
  }
  return true;
}

bool CtestParser::needs_every_line() const {
  return (is_in_failure_output_ && failed_tests_.back().output.needs_every_line()) ||
         std::ranges::any_of(running_tests_, &ProgramOutputParser::needs_every_line, &Test::output);
}

std::vector<std::string> CtestParser::list_running_tests() const {
  std::vector<std::string> names;
  names.reserve(running_tests_.size());
  for (const Test& test : running_tests_)
    names.push_back(test.output.get_running_test().empty() ? test.name : test.output.get_running_test());
  return names;
}

const ProgramOutputParser* CtestParser::find_output_parser(std::string_view line) const {
  const auto test = std::ranges::find(running_tests_, take_ctest_number(line).value_or(0), &Test::number);
  if (test != running_tests_.end()) return &test->output;
  return is_in_failure_output_ ? &failed_tests_.back().output : nullptr;
}

std::optional<ReportedFailure> CtestParser::find_failure() const {
  if (failed_tests_.empty()) return std::nullopt;
  // A test is not run if its fixture failed.
  const Test& test = *std::ranges::min_element(failed_tests_, {}, [](const Test& candidate) {
    return std::tuple(candidate.status != "Timeout", candidate.status == "Not Run", candidate.number);
  });
  ReportedFailure failure = test.status == "Timeout"
                                ? ReportedFailure{.test = test.output.get_running_test(), .is_timeout = true}
                                : test.output.find_failure("").value_or(ReportedFailure{});
  if (failure.test.empty()) failure.test = test.name;
  if (!failure.is_timeout && failure.message.empty() && failure.exception_type.empty())
    failure.signature_detail = failure.message = "ctest status " + test.status;
  return failure;
}

}  // namespace hangtrap::analysis
