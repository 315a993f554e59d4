#include "reports/text/junit_report.hpp"

#include <kainjow/mustache.hpp>
#include <span>

#include "evidence/quoting.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/stack_text.hpp"
#include "reports/text/statistics_text.hpp"

namespace hangtrap::reports {
namespace {

using kainjow::mustache::html_escape;

constexpr size_t max_shared_match_count = 10;

std::string quote_xml_attribute(std::string_view text) {
  return '"' + html_escape(escape_unprintable(text)) + '"';
}

std::string render_junit_failure(const ReportData& report_data, size_t configuration) {
  TextWriter writer(ColorMode::plain);
  for (const FindingDetails& finding : report_data.findings) {
    if (finding.get_count_in_configuration(configuration) == 0) continue;
    writer.start_paragraph();
    writer.write_line(fmt::format("{} x {}: {}", finding.get_count_in_configuration(configuration),
                                  get_enum_name(finding.run.outcome), format_summary(finding)));
    const bool is_shared = finding.configuration_counts.size() > 1;
    if (is_shared && !finding.matches.empty())
      writer.write_line("  Matching lines from all configurations with this finding:");
    for (const OutputMatch& match :
         std::span(finding.matches)
             .first(std::min(finding.matches.size(), is_shared ? max_shared_match_count : SIZE_MAX)))
      writer.write_line(fmt::format("  {} {}", match.test, match.line));
    if (finding.snapshot) write_stacks(writer, *finding.snapshot, ThreadSelection::root_cause);
  }
  const analysis::ConfigurationResult& result = report_data.results[configuration];
  return fmt::format("<failure type={} message={}>{}</failure>",
                     quote_xml_attribute(get_enum_name(result.failures.at(0).outcome)),
                     quote_xml_attribute(to_string(result.rate) + " failed; " +
                                         describe_configuration_result(report_data, configuration)),
                     html_escape(writer.get_text()));
}

}  // namespace

std::string render_junit_report(const ReportData& report_data) {
  if (!report_data.campaign)
    throw std::runtime_error("--junit requires a campaign, but the input is a snapshot");
  const Campaign& campaign = *report_data.campaign;
  const std::string program = campaign.scenario.empty() && !campaign.command.empty()
                                  ? std::string(campaign.command.front())
                                  : std::string(campaign.scenario);
  std::string test_cases;
  size_t failure_count = 0;
  size_t skipped_count = 0;
  for (size_t index = 0; index < report_data.results.size(); ++index) {
    const analysis::FailureRate rate = report_data.results[index].rate;
    failure_count += rate.failure_count != 0 ? 1 : 0;
    skipped_count += rate.run_count == 0 ? 1 : 0;
    const std::string label = format_configuration_label(campaign, index);
    test_cases += fmt::format(
        "    <testcase classname={} name={}>{}</testcase>\n", quote_xml_attribute(program),
        quote_xml_attribute(label.empty() ? program : label),
        rate.failure_count != 0 ? render_junit_failure(report_data, index)
        : rate.run_count == 0
            ? fmt::format("<skipped message={}/>",
                          quote_xml_attribute(describe_configuration_result(report_data, index)))
            : fmt::format("<system-out>{} passed</system-out>", format_count(rate.run_count, "run")));
  }
  const std::string counts = fmt::format(
      R"(tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}")", report_data.results.size(),
      failure_count, skipped_count, Seconds(report_data.timeline.end - report_data.timeline.start).count());
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite name=\"hangtrap\" "
      "{0}>\n{1}  </testsuite>\n</testsuites>\n",
      counts, test_cases);
}

}  // namespace hangtrap::reports
