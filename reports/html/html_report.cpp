#include "reports/html/html_report.hpp"

#include "evidence/quoting.hpp"
#include "os/text_fields.hpp"
#include "reports/bundle/sha256.hpp"
#include "reports/html/html_calls.hpp"
#include "reports/html/html_charts.hpp"
#include "reports/html/html_stacks.hpp"
#include "reports/html/html_wait_path.hpp"
#include "reports/text/call_text.hpp"
#include "reports/text/chaos_text.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/kernel_log_text.hpp"
#include "reports/text/next_steps.hpp"
#include "reports/text/queue_text.hpp"
#include "reports/text/rank_text.hpp"
#include "reports/text/statistics_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

using Lines = std::vector<std::string>;

constexpr const char* report_html_template =
#include "templates/report.html.mustache.inc"
    ;
constexpr const char* report_stylesheet =
#include "templates/report.css.inc"
    ;
constexpr const char* report_script =
#include "templates/report.js.inc"
    ;

constexpr size_t max_full_stack_finding_count = 10;
constexpr size_t max_expanded_finding_count = 3;

HtmlBuilder render_list_html(const Lines& lines) {
  HtmlBuilder items;
  for (const std::string& line : lines) items.add("<li class=item>{}", line);
  HtmlBuilder list;
  if (!lines.empty()) list.add("<ul>{}</ul>", items);
  return list;
}

void add_collapsible_section(HtmlBuilder& html, const std::string& label, bool is_open,
                             const HtmlBuilder& body) {
  if (!body.empty())
    html.add("<details class=part{}><summary>{}</summary>{}</details>", is_open ? " open" : "", label, body);
}

HtmlBuilder render_preformatted_html(std::string_view text) {
  HtmlBuilder lines;
  while (!text.empty()) {
    std::string line(os::take_until(text, '\n'));
    std::ranges::replace(line, '\t', ' ');
    lines.add("<span class=item>{}\n</span>", line);
  }
  HtmlBuilder html;
  if (!lines.empty()) html.add("<pre>{}</pre>", lines);
  return html;
}

template <class Write>
HtmlBuilder render_text_as_html(Write write) {
  TextWriter writer(ColorMode::plain);
  write(writer);
  return render_preformatted_html(writer.get_text());
}

HtmlBuilder render_missing_evidence_html(const std::vector<MissingEvidence>& missing_evidence) {
  Lines lines(missing_evidence.size());
  std::ranges::transform(missing_evidence, lines.begin(),
                         [](const MissingEvidence& missing_item) { return to_string(missing_item); });
  return render_list_html(lines);
}

HtmlBuilder render_snapshot_sections(const Snapshot& snapshot, const SystemState* initial_state,
                                     const analysis::Rules& rules, bool with_all_threads) {
  HtmlBuilder html;
  add_collapsible_section(html, "Wait-for path", true, render_wait_path_html(snapshot));
  add_collapsible_section(html, "GPU queues", true, render_text_as_html([&](TextWriter& writer) {
                            write_queues(writer, snapshot.diagnosis->queues);
                          }));
  add_collapsible_section(html, "Ranks, merged", true, render_text_as_html([&](TextWriter& writer) {
                            write_rank_tree(writer, snapshot);
                          }));
  add_collapsible_section(
      html, format_count(snapshot.nodes.size(), "node"), true,
      render_text_as_html([&](TextWriter& writer) { write_nodes(writer, snapshot, SIZE_MAX); }));
  size_t thread_count = 0;
  for (const Process& process : snapshot.get_processes()) thread_count += process.threads.size();
  if (with_all_threads && thread_count > 1) {
    HtmlBuilder tree;
    tree.add("<div class='tree item'>{}</div>", render_stack_tree_html(snapshot, rules));
    add_collapsible_section(html, "All stacks, merged",
                            initial_state == nullptr && snapshot.diagnosis->ranks.empty(), tree);
    add_collapsible_section(html, "All " + format_count(thread_count, "thread"), false,
                            render_threads_html(snapshot, ThreadSelection::all, rules));
  }
  add_collapsible_section(html, "Kernel log", true, render_text_as_html([&](TextWriter& writer) {
                            write_kernel_log(writer, snapshot.kernel_log);
                          }));
  add_collapsible_section(
      html, initial_state != nullptr ? "Driver state and changes" : "Driver state", false,
      render_text_as_html([&](TextWriter& writer) { write_drivers(writer, snapshot.state, initial_state); }));
  for (const NodeSummary& node : snapshot.nodes) {
    if (!node.state) continue;
    add_collapsible_section(html, "Kernel log and driver state of node " + node.name, false,
                            render_text_as_html([&](TextWriter& writer) {
                              write_kernel_log(writer, node.kernel_log);
                              write_drivers(writer, *node.state);
                            }));
  }
  add_collapsible_section(
      html, "Libraries and GPU variables", false,
      render_text_as_html([&](TextWriter& writer) { write_libraries(writer, snapshot); }));
  add_collapsible_section(html, "Unflushed output", false,
                          render_preformatted_html(snapshot.unflushed_output));
  add_collapsible_section(html, fmt::format("Not captured ({})", snapshot.missing_evidence.size()), false,
                          render_missing_evidence_html(snapshot.missing_evidence));
  return html;
}

HtmlBuilder render_table_html(const std::vector<OutputMatch>& matches) {
  HtmlBuilder rows;
  for (const OutputMatch& match : matches)
    rows.add("<tr class=item><td><code>{}</code><td><code>{}</code><td class=number>{}", match.test,
             match.line, match.count);
  HtmlBuilder html;
  if (!rows.empty()) html.add("<table><tr><th>Test<th>Line<th class=number>Count{}</table>", rows);
  return html;
}

HtmlBuilder render_table_html(const ReportData& report_data, const FindingDetails& finding,
                              const PassingBaseline& baseline) {
  HtmlBuilder rows;
  for (const analysis::Difference& difference : baseline.differences)
    rows.add("<tr class=item><td>{} <code>{}</code><td><code>{}</code><td><code>{}</code>",
             get_enum_name(difference.category), difference.name, difference.first, difference.second);
  HtmlBuilder html;
  if (!rows.empty())
    html.add("<table><tr><th><th>Passes: {}<th>Fails: {}{}</table>",
             format_configuration_label(*report_data.campaign, baseline.configuration),
             format_configuration_label(*report_data.campaign, finding.run.configuration), rows);
  return html;
}

HtmlBuilder render_finding_html(const ReportData& report_data, const FindingDetails& finding, size_t index,
                                const analysis::Rules& rules) {
  Lines lines = format_details(finding);
  std::ranges::move(describe_occurrences(report_data, finding), std::back_inserter(lines));
  HtmlBuilder body = finding.snapshot
                         ? render_threads_html(*finding.snapshot, ThreadSelection::root_cause, rules)
                         : HtmlBuilder();
  body.add("{}", render_list_html(lines));
  if (const auto& calls = finding.calls) {
    add_collapsible_section(body, "The last GPU calls of each thread", true, render_calls_html(*calls));
    add_collapsible_section(body, "Live allocations", false, render_text_as_html([&](TextWriter& writer) {
                              write_allocations(writer, *calls);
                            }));
    add_collapsible_section(
        body, "Calls that returned an error", true,
        render_text_as_html([&](TextWriter& writer) { write_failed_calls(writer, *calls); }));
  }
  if (finding.snapshot)
    body.add("{}", render_snapshot_sections(*finding.snapshot, &report_data.get_system_state(), rules,
                                            index < max_full_stack_finding_count));
  if (finding.earlier_crash)
    add_collapsible_section(body, "The earlier crash", true,
                            render_threads_html(*finding.earlier_crash, ThreadSelection::root_cause, rules));
  add_collapsible_section(body, "Lines matching --fail-on", true, render_table_html(finding.matches));
  if (const auto baseline = finding.stall ? std::nullopt : find_passing_baseline(report_data, finding))
    add_collapsible_section(body, "Differences from a passing configuration", true,
                            render_table_html(report_data, finding, *baseline));
  add_collapsible_section(body, "Kernel log", true, render_text_as_html([&](TextWriter& writer) {
                            write_kernel_log(writer, finding.run.kernel_log);
                          }));
  add_collapsible_section(body, "End of the output", !finding.snapshot,
                          render_preformatted_html(finding.output_tail));
  HtmlBuilder html;
  html.add(
      "<details class=finding{}><summary><em class={}>{}</em><h3 class=item>{}</h3></summary>{}</details>",
      index < max_expanded_finding_count && !finding.stall ? " open" : "",
      finding.stall                          ? "skip"
      : finding.run.outcome == Outcome::hang ? "hang"
                                             : "fail",
      format_headline(finding), format_summary(finding), body);
  return html;
}

HtmlBuilder render_findings_html(const ReportData& report_data, const analysis::Rules& rules) {
  HtmlBuilder html;
  if (report_data.snapshot)
    html.add("<div class=finding>{}{}{}</div>",
             render_threads_html(*report_data.snapshot, ThreadSelection::root_cause, rules),
             render_list_html(format_details(*report_data.snapshot)),
             render_snapshot_sections(*report_data.snapshot, nullptr, rules, true));
  for (const auto* finding_list : {&report_data.findings, &report_data.stalls}) {
    for (size_t index = 0; index < finding_list->size(); ++index)
      html.add("{}", render_finding_html(report_data, (*finding_list)[index], index, rules));
  }
  return html;
}

HtmlBuilder render_machine_html(const ReportData& report_data) {
  const SystemState& state = report_data.get_system_state();
  HtmlBuilder html;
  html.add("<table class=facts>");
  for (const auto& [label, value] : list_system_properties(report_data))
    html.add("<tr class=item><th>{}<td>{}", label, value);
  html.add("</table>");
  if (report_data.campaign)
    add_collapsible_section(html, "Driver state before the first run", false,
                            render_text_as_html([&](TextWriter& writer) { write_drivers(writer, state); }));
  add_collapsible_section(html, "Runtimes", false,
                          render_text_as_html([&](TextWriter& writer) { write_runtimes(writer, state); }));
  add_collapsible_section(html, "Libraries loaded by first runs and failed runs", false,
                          render_text_as_html([&](TextWriter& writer) {
                            write_modules(writer, report_data.post_run_state.libraries);
                          }));
  add_collapsible_section(html, "Packages", false,
                          render_text_as_html([&](TextWriter& writer) { write_packages(writer, state); }));
  for (const Setting& tool_output : state.tool_outputs)
    add_collapsible_section(html, tool_output.name, false, render_preformatted_html(tool_output.value));
  return html;
}

HtmlBuilder render_hardware_groups_html(const ReportData& report_data) {
  HtmlBuilder rows;
  for (const analysis::HardwareGroup& group : report_data.hardware_groups)
    rows.add("<tr class=item><th>{}<td class=number>{}<td>{}", to_string(group), to_string(group.rate),
             group.rate.run_count != 0 ? format_rate_with_interval(group.rate) : "");
  HtmlBuilder html;
  if (!rows.empty()) html.add("<table><tr><th><th class=number>Failed<th>{}</table>", rows);
  return html;
}

HtmlBuilder render_summary_cards(const ReportData& report_data) {
  HtmlBuilder html;
  if (report_data.campaign) {
    const Lines overview = format_overview(report_data);
    html.add("<div><h2>Failure rate</h2>");
    for (const auto& [label, rate] : list_labelled_rates(report_data))
      html.add("<p class=figure>{}</p><p>failed{}: {}</p>", to_string(rate), label,
               format_rate_with_interval(rate));
    html.add("<p class=faint>{}, over {}</p></div>", overview.front(),
             hangtrap::format_duration(report_data.timeline.end - report_data.timeline.start));
    Lines effect_lines = describe_effects(report_data);
    if (effect_lines.empty())
      effect_lines.push_back(report_data.results.size() == 1
                                 ? "No setting was varied"
                                 : "All " + format_count(report_data.results.size(), "configuration") +
                                       " behave the same");
    effect_lines.resize(std::min<size_t>(effect_lines.size(), 3));
    html.add("<div><h2>Effect of settings</h2>{}<p><code>{}</code></p></div>", render_list_html(effect_lines),
             format_command_line(*report_data.campaign, report_data.get_primary_configuration()));
  } else {
    html.add("<div><h2>Single snapshot</h2><p>{}</p>",
             hangtrap::format_timestamp(report_data.snapshot->capture_time));
    for (size_t index = 0; index < std::min<size_t>(3, report_data.snapshot->get_processes().size()); ++index)
      html.add("<p class=faint>{}</p>", format_title(report_data.snapshot->get_processes()[index]));
    html.add("</div>");
  }
  if (const Lines steps = suggest_next_steps(report_data); !steps.empty())
    html.add("<div><h2>Next steps</h2>{}</div>", render_list_html(steps));
  return html;
}

struct Headline {
  const char* css_class;
  std::string label;
  std::string text;
};

Headline make_report_headline(const ReportData& report_data) {
  if (const auto& snapshot = report_data.snapshot)
    return {snapshot->diagnosis->is_working() ? "pass" : "hang",
            snapshot->diagnosis->is_working() ? "snapshot" : get_enum_name(snapshot->diagnosis->kind),
            format_summary(*snapshot)};
  if (report_data.findings.empty()) {
    if (report_data.rate.run_count == 0)
      return {"skip", "no result",
              report_data.results.size() == 1 ? describe_configuration_result(report_data, 0)
                                              : "No run passed or failed"};
    return {"pass", "pass", "No failures in " + format_count(report_data.rate.run_count, "run")};
  }
  const FindingDetails& first = report_data.findings.front();
  const size_t other_finding_count = report_data.findings.size() - 1;
  return {first.run.outcome == Outcome::hang ? "hang" : "fail",
          format_finding_count(first) +
              (other_finding_count != 0 ? ", and " + format_count(other_finding_count, "other finding") : ""),
          format_summary(first)};
}

}  // namespace

std::string render_html_report(const ReportData& report_data, const analysis::Rules& rules) {
  using kainjow::mustache::object;
  kainjow::mustache::list sections;
  const auto add_section = [&](const char* id, const char* title, const HtmlBuilder& body) {
    if (!body.empty())
      sections.emplace_back(object{{"id", id}, {"heading", title}, {"body", body.get_text()}});
  };
  add_section("findings", report_data.campaign ? "Findings" : "Threads",
              render_findings_html(report_data, rules));
  if (report_data.campaign) {
    add_section("rates", "Rates", render_rates_html(report_data));
    add_section("places", "Nodes and GPUs", render_hardware_groups_html(report_data));
    add_section("matrix", "Matrix", render_matrix_html(report_data));
    add_section("timeline", "Timeline", render_timeline_html(report_data.timeline));
  }
  add_section("architectures", "GPU code", render_architectures_html(report_data));
  add_section("remarks", "Remarks", render_list_html(format_remarks(report_data)));
  add_section("machine", "Machine", render_machine_html(report_data));
  add_section("gaps", "Not captured", render_missing_evidence_html(report_data.missing_evidence));

  const Headline headline = make_report_headline(report_data);
  const Machine& machine = report_data.get_system_state().machine;
  const std::string gpu = report_data.get_system_state().devices.empty()
                              ? "no GPU"
                              : fmt::format("{} x {}", report_data.get_system_state().devices.size(),
                                            report_data.get_system_state().devices.front().name);
  const auto stop = describe_early_stop(report_data);
  return kainjow::mustache::mustache(report_html_template)
      .render(object{{"kind", headline.css_class},
                     {"label", headline.label},
                     {"headline", escape_unprintable(headline.text)},
                     {"where", escape_unprintable(machine.os.empty() ? gpu : gpu + ", " + machine.os)},
                     {"is_stopped", stop.has_value()},
                     {"stop", escape_unprintable(stop.value_or(""))},
                     {"cards", render_summary_cards(report_data).get_text()},
                     {"sections", sections},
                     {"is_redacted", report_data.is_redacted},
                     {"version", HANGTRAP_VERSION},
                     {"style", report_stylesheet},
                     {"script", report_script},
                     {"script_hash", compute_sha256_base64(report_script)}});
}

}  // namespace hangtrap::reports
