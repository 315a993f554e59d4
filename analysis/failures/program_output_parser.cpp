#include "analysis/failures/program_output_parser.hpp"

#include <set>
#include <span>

namespace hangtrap::analysis {

std::vector<std::string_view> ProgramOutputParser::list_markers() {
  std::set<std::string_view> markers;
  const auto add_markers = [&](std::span<const std::string_view> list) {
    markers.insert(list.begin(), list.end());
  };
  add_markers(GoogleTestParser::markers);
  add_markers(Catch2Parser::markers);
  add_markers(PytestParser::markers);
  add_markers(UnittestParser::markers);
  add_markers(PythonTracebackParser::markers);
  add_markers(LauncherReportParser::markers);
  return {markers.begin(), markers.end()};
}

void ProgramOutputParser::parse_line(std::string_view line) {
  googletest_.parse_line(line);
  catch2_.parse_line(line);
  pytest_.parse_line(line);
  unittest_.parse_line(line);
  python_.parse_line(line);
  launcher_.parse_line(line);
}

bool ProgramOutputParser::needs_every_line() const {
  return googletest_.needs_every_line() || catch2_.needs_every_line() || pytest_.needs_every_line() ||
         unittest_.needs_every_line() || python_.needs_every_line();
}

const std::string& ProgramOutputParser::get_running_test() const {
  return googletest_.get_running_test().empty() ? catch2_.get_crashed_test() : googletest_.get_running_test();
}

std::optional<ReportedFailure> ProgramOutputParser::find_failure(std::string_view last_error_line) const {
  // pytest is first because its reports include the output of programs that a test starts.
  for (const auto& failure : {pytest_.find_failure(), unittest_.find_failure(), googletest_.find_failure(),
                              catch2_.find_failure(), python_.find_uncaught_exception(launcher_)}) {
    if (failure) return failure;
  }
  const auto& exception = python_.find_last_exception();
  return exception && last_error_line.find(exception->exception_type) != std::string_view::npos
             ? exception
             : std::nullopt;
}

}  // namespace hangtrap::analysis
