#include "analysis/failures/pytest_parser.hpp"

#include "analysis/python_paths.hpp"
#include "analysis/regex.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_pytest_report_count = 1000;

/// Returns "title" for a line such as "=== title ===", in which `fill` is '='.
std::optional<std::string_view> parse_pytest_title(std::string_view line, char fill) {
  if (!line.starts_with(fill) || !line.ends_with(fill)) return std::nullopt;
  const std::string_view title = os::trim_whitespace(line, {&fill, 1});
  if (!title.starts_with(' ') || !title.ends_with(' ')) return std::nullopt;
  return os::trim_whitespace(title);
}

void set_pytest_exception(ReportedFailure& report, std::string_view text) {
  // pytest omits the type of a rewritten assertion.
  const ReportedFailure exception =
      parse_python_exception(text).value_or(ReportedFailure{.message = trim_reported_text(text)});
  report.exception_type = text.starts_with("assert ") ? "AssertionError" : exception.exception_type;
  report.message = exception.message;
  report.is_timeout = text.starts_with("Failed: Timeout >") || text.starts_with("Failed: Timeout (>");
}

}  // namespace

bool PytestParser::parse_section_title(std::string_view line) {
  static const Regex totals(R"(^=* ?\d+ (failed|passed|errors?|skipped|deselected)\b.* in [\d.]+s\b)");
  if (needs_every_line() && line.find(" in ") != std::string_view::npos && totals.is_found_in(line)) {
    section_ = failures_.reports.empty() && errors_.reports.empty() ? Section::none : Section::finished;
    return true;
  }
  const auto title = parse_pytest_title(line, '=');
  if (title == "FAILURES") {
    section_ = Section::failures;
  } else if (title == "ERRORS") {
    section_ = Section::errors;
  } else if (title == "short test summary info") {
    section_ = Section::summary;
  } else if (needs_every_line() &&
             (title == "warnings summary" || title == "PASSES" || title == "XFAILURES")) {
    section_ = Section::other;
  } else {
    return false;
  }
  is_in_traceback_ = false;
  return true;
}

void PytestParser::parse_report_line(std::vector<ReportedFailure>& reports, std::string_view line) {
  // "_ _ _" separates the frames of one report.
  if (const auto title = parse_pytest_title(line, '_'); title && !title->starts_with("_ ")) {
    is_in_traceback_ = reports.size() < max_pytest_report_count;
    if (is_in_traceback_) reports.push_back({.test = trim_reported_text(*title)});
    traceback_parser_ = {};
    return;
  }
  if (parse_pytest_title(line, '-')) is_in_traceback_ = false;
  if (!is_in_traceback_) return;
  ReportedFailure& report = reports.back();
  const bool is_exception_text = line.starts_with("E ") || line == "E";
  if (is_exception_text && !is_in_exception_text_)
    set_pytest_exception(report, os::trim_whitespace(line.substr(1)));
  is_in_exception_text_ = is_exception_text;
  if (is_exception_text) return;

  static const Regex frame_location(R"(^[^\s>][^:]*\.py:\d+:)");
  if (const auto text = frame_location.find_first(line)) {
    if (auto frame = parse_file_and_line(text->substr(0, text->size() - 1)))
      update_raising_location(report.location, std::move(*frame));
  }
  const bool was_in_native_traceback = traceback_parser_.needs_every_line();
  traceback_parser_.parse_line(line);
  const auto& exception = traceback_parser_.find_last_exception();
  if (was_in_native_traceback && !traceback_parser_.needs_every_line() && exception) {
    report.location = exception->location;
    set_pytest_exception(report, exception->exception_type + ": " + exception->message);
  }
}

void PytestParser::parse_summary_line(std::string_view line) {
  const std::string_view outcome = os::take_until(line, ' ');
  if (outcome != "FAILED" && outcome != "ERROR") return;
  ReportList& list = outcome == "FAILED" ? failures_ : errors_;
  if (list.summary_line_count == max_pytest_report_count) return;
  if (list.summary_line_count == list.reports.size()) list.reports.emplace_back();
  ReportedFailure& report = list.reports[list.summary_line_count++];
  // A parameter can contain the separator between the test and the message.
  constexpr std::string_view separator = " - ";
  size_t name_end = line.find(separator);
  if (line.find('[') < name_end) {
    const size_t bracket = line.find("] - ");
    name_end = bracket == std::string_view::npos ? bracket : bracket + 1;
  }
  report.test = trim_reported_text(line.substr(0, name_end));
  if (report.message.empty() && report.exception_type.empty() && name_end != std::string_view::npos)
    set_pytest_exception(report, line.substr(name_end + separator.size()));
}

void PytestParser::parse_stack_dump_line(std::string_view line) {
  if (parse_pytest_title(line, '~')) is_in_test_thread_ = false;
  auto frame = parse_python_frame(line);
  if (!frame) return;
  if (frame->file.find("/_pytest/") != std::string::npos) {
    is_in_test_thread_ = true;
    dumped_test_->test.clear();
  } else if (is_in_test_thread_ && is_python_script_path(frame->file)) {
    if (dumped_test_->test.empty())
      dumped_test_->test =
          trim_reported_text(fmt::format("{}::{}", os::get_file_name(frame->file), frame->function));
    dumped_test_->location = std::move(frame);
  }
}

void PytestParser::parse_line(std::string_view line) {
  if (section_ == Section::finished || parse_section_title(line)) return;
  // The title follows the progress indicator on the same line.
  const bool is_timeout_title =
      line.ends_with("++++") && line.find("++++ Timeout ++++") != std::string_view::npos;
  if (section_ == Section::none && is_timeout_title) {
    section_ = Section::stack_dump;
    dumped_test_ = {.is_timeout = true};
  } else if (section_ == Section::stack_dump) {
    if (is_timeout_title) section_ = Section::none;
    parse_stack_dump_line(line);
  } else if (section_ == Section::failures || section_ == Section::errors) {
    parse_report_line((section_ == Section::failures ? failures_ : errors_).reports, line);
  } else if (section_ == Section::summary) {
    parse_summary_line(line);
  }
}

std::optional<ReportedFailure> PytestParser::find_failure() const {
  for (const ReportList* list : {&failures_, &errors_}) {
    const auto timed_out = std::ranges::find_if(list->reports, &ReportedFailure::is_timeout);
    if (timed_out != list->reports.end()) return *timed_out;
  }
  if (dumped_test_ && !dumped_test_->test.empty()) return dumped_test_;
  const std::vector<ReportedFailure>& reports = (failures_.reports.empty() ? errors_ : failures_).reports;
  return reports.empty() ? std::nullopt : std::optional(reports.front());
}

}  // namespace hangtrap::analysis
