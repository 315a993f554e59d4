#include "cli/input_loading.hpp"
#include "cli/terminal.hpp"
#include "reports/text/comparison_report.hpp"

namespace hangtrap::cli {

ExitStatus execute_compare_command(const CompareCommandOptions& options) {
  const reports::ReportData before = open_report_data(options.before_path);
  const reports::ReportData after = open_report_data(options.after_path);
  reports::TextWriter writer = make_stdout_writer();
  if (!options.print_json) reports::write_comparison(writer, before, after);
  print_result(options.print_json ? reports::render_comparison_json(before, after) : writer.get_text());
  return ExitStatus::success;
}

}  // namespace hangtrap::cli
