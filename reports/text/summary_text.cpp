#include "reports/text/summary_text.hpp"

#include <numeric>

#include "evidence/quoting.hpp"
#include "reports/text/finding_text.hpp"
#include "reports/text/next_steps.hpp"
#include "reports/text/queue_text.hpp"
#include "reports/text/rank_text.hpp"
#include "reports/text/statistics_text.hpp"
#include "reports/text/system_state_text.hpp"

namespace hangtrap::reports {
namespace {

constexpr size_t max_stack_finding_count = 3;
constexpr size_t max_summary_row_count = 20;

constexpr size_t max_summary_configuration_count = 40;

/// Longer results are truncated; the findings below the table show the full text.
constexpr size_t result_column_width = 70;

std::string truncate_to_width(const std::string& text, size_t width) {
  return text.size() <= width ? text : text.substr(0, width - 3) + "...";
}

void write_configurations(TextWriter& writer, const ReportData& report_data) {
  if (report_data.results.size() < 2) return;
  std::vector<size_t> order(report_data.results.size());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() > max_summary_configuration_count) {
    std::ranges::stable_sort(order, std::greater(),
                             [&](size_t index) { return report_data.results[index].rate.failure_count; });
    order.resize(max_summary_configuration_count);
  }
  size_t width = 0;
  for (const size_t index : order)
    width = std::max(
        width, std::min<size_t>(
                   60, escape_unprintable(format_configuration_label(*report_data.campaign, index)).size()));
  const auto format_row = [&](std::string_view label, std::string_view failures, std::string_view interval,
                              std::string_view result) {
    return fmt::format("  {:<{}}  {:>12}  {:<15}  {}", escape_unprintable(label), width, failures, interval,
                       result);
  };
  writer.start_paragraph();
  writer.write_line(format_row("", "failed", "95% interval", ""), Emphasis::dim);
  for (const size_t index : order) {
    const analysis::FailureRate rate = report_data.results[index].rate;
    const auto [low, high] = rate.run_count != 0 ? rate.get_confidence_interval() : std::pair(0.0, 0.0);
    writer.write_line(format_row(
        format_configuration_label(*report_data.campaign, index), to_string(rate),
        rate.run_count != 0 ? format_percent(low) + " to " + format_percent(high) : "",
        rate.failure_count == 0
            ? describe_configuration_result(report_data, index)
            : truncate_to_width(describe_configuration_result(report_data, index), result_column_width)));
  }
  if (order.size() < report_data.results.size())
    writer.write_line(
        fmt::format("  ... and {} more in the report", report_data.results.size() - order.size()));
}

/// Sorted by kind, then by descending failure count.
void write_hardware_groups(TextWriter& writer, const ReportData& report_data) {
  std::vector<analysis::HardwareGroup> hardware_groups = report_data.hardware_groups;
  std::ranges::stable_sort(hardware_groups, {}, [](const analysis::HardwareGroup& group) {
    return std::pair(group.kind, ~group.rate.failure_count);
  });
  writer.start_paragraph();
  for (size_t index = 0; index < std::min(hardware_groups.size(), max_summary_row_count); ++index)
    writer.write_line(fmt::format("  {:<24}  {:>12} failed",
                                  escape_unprintable(to_string(hardware_groups[index])),
                                  to_string(hardware_groups[index].rate)));
  if (hardware_groups.size() > max_summary_row_count)
    writer.write_line(
        fmt::format("  ... and {} more in the report", hardware_groups.size() - max_summary_row_count));
}

void write_parallel_job(TextWriter& writer, const Snapshot& snapshot) {
  if (!snapshot.diagnosis) return;
  writer.start_paragraph();
  write_rank_tree(writer, snapshot);
  writer.start_paragraph();
  write_nodes(writer, snapshot, max_summary_row_count / 2);
}

void write_findings(TextWriter& writer, const ReportData& report_data,
                    const std::vector<FindingDetails>& finding_list) {
  for (size_t index = 0; index < std::min(finding_list.size(), max_summary_row_count); ++index) {
    const FindingDetails& finding = finding_list[index];
    writer.start_paragraph();
    writer.write_line(format_headline(finding), finding.stall ? Emphasis::bold : Emphasis::error);
    writer.write_line("  " + format_summary(finding), Emphasis::bold);
    for (const std::string& detail : format_details(finding)) writer.write_line("  " + detail);
    for (const std::string& line : describe_finding_context(report_data, finding))
      writer.write_line("  " + line);
    if (!finding.output_file.empty()) writer.write_line("  Output: " + finding.output_file);
    if (!finding.snapshot || index >= max_stack_finding_count || (finding.stall && finding.stall->recovered))
      continue;
    write_queue_tables(writer, finding.snapshot->diagnosis.value().queues);
    write_parallel_job(writer, *finding.snapshot);
    write_stacks(writer, *finding.snapshot, ThreadSelection::root_cause);
    std::vector<MissingEvidence> missing_evidence = finding.snapshot->missing_evidence;
    std::erase_if(missing_evidence, [&](const MissingEvidence& missing_item) {
      return std::ranges::any_of(report_data.missing_evidence, [&](const MissingEvidence& other) {
        return to_string(other) == to_string(missing_item);
      });
    });
    write_missing_evidence(writer, missing_evidence);
  }
  if (finding_list.size() > max_summary_row_count)
    writer.write_line(
        fmt::format("... and {} more in the report", finding_list.size() - max_summary_row_count));
}

}  // namespace

void write_snapshot(TextWriter& writer, const Snapshot& snapshot, ThreadSelection thread_selection,
                    FrameSelection frame_selection) {
  if (snapshot.diagnosis) {
    writer.write_line(format_summary(snapshot),
                      snapshot.diagnosis->is_working() ? Emphasis::bold : Emphasis::error);
    for (const std::string& detail : format_details(snapshot)) writer.write_line("  " + detail);
    write_queue_tables(writer, snapshot.diagnosis->queues);
  } else {
    if (snapshot.crash)
      writer.write_line(fmt::format("Thread {} received {}", snapshot.crash->tid, snapshot.crash->signal),
                        Emphasis::error);
    write_queues(writer, snapshot.queues);
  }
  write_parallel_job(writer, snapshot);
  // The rank tree already covers the other ranks.
  write_stacks(writer, snapshot,
               snapshot.diagnosis && !snapshot.diagnosis->ranks.empty() ? ThreadSelection::root_cause
                                                                        : thread_selection,
               frame_selection);
  write_missing_evidence(writer, snapshot.missing_evidence);
}

void write_summary(TextWriter& writer, const ReportData& report_data) {
  if (report_data.snapshot) {
    write_snapshot(writer, *report_data.snapshot, ThreadSelection::collapse_idle);
    writer.start_paragraph();
    for (const Device& device : report_data.get_system_state().devices)
      writer.write_line("GPU " + to_string(device));
  } else {
    for (const std::string& line : format_overview(report_data)) writer.write_line(line, Emphasis::bold);
    for (const std::string& line : describe_effects(report_data)) writer.write_line(line, Emphasis::bold);
    if (const auto stop = describe_early_stop(report_data)) writer.write_line(*stop, Emphasis::error);
    write_configurations(writer, report_data);
    write_hardware_groups(writer, report_data);
  }
  write_findings(writer, report_data, report_data.findings);
  write_findings(writer, report_data, report_data.stalls);
  for (const std::string& remark : format_remarks(report_data)) {
    writer.start_paragraph();
    writer.write_line(remark);
  }
  write_missing_evidence(writer, report_data.missing_evidence);
  const std::vector<std::string> steps = suggest_next_steps(report_data);
  writer.start_paragraph();
  if (!steps.empty()) writer.write_line("Next steps", Emphasis::bold);
  for (const std::string& step : steps) writer.write_line("  " + step);
}

}  // namespace hangtrap::reports
