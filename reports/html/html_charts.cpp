#include "reports/html/html_charts.hpp"

#include <fmt/format.h>

#include <set>

#include "os/text_fields.hpp"
#include "reports/text/statistics_text.hpp"

namespace hangtrap::reports {
namespace {

const char* get_result_css_class(const analysis::ConfigurationResult& result) {
  if (result.rate.failure_count == 0) return result.rate.run_count != 0 ? "pass" : "skip";
  return std::ranges::max(result.failures, {}, &analysis::OutcomeCount::run_count).outcome == Outcome::hang
             ? "hang"
             : "fail";
}

/// Returns the smallest round fraction that covers the upper bound of every confidence interval.
double compute_rate_axis_max(const ReportData& report_data) {
  double max_upper_bound = 0;
  for (const analysis::ConfigurationResult& result : report_data.results)
    max_upper_bound = std::max(max_upper_bound,
                               result.rate.run_count != 0 ? result.rate.get_confidence_interval().second : 0);
  for (double decade = 1e-6;; decade *= 10) {
    for (const double step : {1, 2, 4, 6}) {
      if (decade * step >= max_upper_bound * 0.9999) return std::min(1.0, decade * step);
    }
  }
}

}  // namespace

HtmlBuilder render_rates_html(const ReportData& report_data) {
  HtmlBuilder html;
  if (report_data.rate.run_count == 0 && report_data.results.size() < 2) return html;
  const double scale = compute_rate_axis_max(report_data);
  html.add(
      "<table class=rates><tr><th>Configuration<th class=number>Failed<th class=number>Rate<th "
      "class=number>95% interval"
      "<th class=axis><div><span>0%</span><span>{}</span><span>{}</span></div>",
      format_percent(scale / 2), format_percent(scale));
  for (size_t index = 0; index < report_data.results.size(); ++index) {
    const analysis::ConfigurationResult& result = report_data.results[index];
    const std::string label = format_configuration_label(*report_data.campaign, index);
    html.add("<tr class=item><td><code>{}</code><td class=number>{}", label.empty() ? "all runs" : label,
             to_string(result.rate));
    if (result.rate.run_count == 0) {
      html.add("<td colspan=3 class=faint>{}", describe_configuration_result(report_data, index));
      continue;
    }
    const auto [low, high] = result.rate.get_confidence_interval();
    html.add(
        "<td class=number>{}<td class=number>{} to {}<td class=plot><svg class={} height=18 width=100% "
        "role=img aria-label='{}'>"
        "<line x1={:.2f}% x2={:.2f}% y1=9 y2=9 /><circle cx={:.2f}% cy=9 r=5 /></svg>",
        format_percent(result.rate.get_value()), format_percent(low), format_percent(high),
        get_result_css_class(result), format_rate_with_interval(result.rate), 100 * low / scale,
        100 * high / scale, 100 * result.rate.get_value() / scale);
  }
  html.add("</table>");
  return html;
}

HtmlBuilder render_matrix_html(const ReportData& report_data) {
  HtmlBuilder html;
  const std::vector<Configuration>& configurations = report_data.campaign->configurations;
  if (configurations.size() < 2 || configurations.front().levels.empty()) return html;
  const std::vector<uint32_t> counts = analysis::count_levels(configurations);
  // The factor with the fewest levels forms the columns, so that the table stays narrow.
  const auto column_factor = static_cast<uint32_t>(std::ranges::min_element(counts) - counts.begin());
  const bool has_columns = counts.size() > 1;
  std::map<std::vector<uint32_t>, std::vector<size_t>> rows;
  for (size_t index = 0; index < configurations.size(); ++index) {
    std::vector<uint32_t> row_levels = configurations[index].levels;
    if (has_columns) row_levels[column_factor] = 0;
    rows[row_levels].push_back(index);
  }
  html.add("<table class=matrix>");
  if (has_columns) html.add("<tr><th>");
  for (uint32_t level = 0; has_columns && level < counts[column_factor]; ++level)
    html.add("<th><code>{}</code>",
             to_string(get_level_choice(*report_data.campaign, {column_factor, level})));
  for (const auto& row : rows) {
    html.add("<tr class=item><th>");
    for (size_t factor = 0; factor < counts.size(); ++factor) {
      if (factor != column_factor || !has_columns)
        html.add("<code>{}</code> ", to_string(configurations[row.second.front()].values[factor]));
    }
    for (const size_t index : row.second) {
      const analysis::ConfigurationResult& result = report_data.results[index];
      const std::string count = result.rate.failure_count != 0
                                    ? to_string(result.rate)
                                    : fmt::format("{} passed", result.rate.run_count);
      html.add("<td class={}><b>{}</b> {}", get_result_css_class(result),
               result.rate.run_count != 0 ? count : "",
               result.rate.failure_count == 0 && result.rate.run_count != 0
                   ? std::string(result.conclusion)
                   : describe_configuration_result(report_data, index));
    }
  }
  html.add("</table>");
  return html;
}

HtmlBuilder render_architectures_html(const ReportData& report_data) {
  std::set<std::string> installed_isas;
  for (const Device& device : report_data.get_system_state().devices) {
    if (!device.isa.empty()) installed_isas.insert(device.isa);
  }
  std::vector<Module> modules = report_data.post_run_state.libraries;
  for (size_t index = 0; report_data.snapshot && index < report_data.snapshot->get_processes().size();
       ++index)
    std::ranges::copy(report_data.snapshot->get_processes()[index].modules, std::back_inserter(modules));
  HtmlBuilder rows;
  for (std::set<std::string> seen_paths; const Module& module : modules) {
    if (module.architectures.empty() || !seen_paths.insert(module.path).second) continue;
    rows.add("<tr class=item><th><code>{}</code>", os::get_file_name(module.path));
    for (const std::string& isa : installed_isas) {
      const bool lacks_code =
          !analysis::find_missing_code({module}, {Device{.isa = SystemText(isa)}}, {}).empty();
      rows.add("<td class={}>{}", lacks_code ? "fail" : "pass", lacks_code ? "no code" : "has code");
    }
    rows.add("<td class=faint>{}", fmt::format("{}", fmt::join(module.architectures, ", ")));
  }
  HtmlBuilder html;
  if (rows.empty()) return html;
  html.add("<table class=matrix><tr><th>Library");
  for (const std::string& isa : installed_isas) html.add("<th>This machine's {}", isa);
  html.add("<th>Built for{}</table>", rows);
  return html;
}

HtmlBuilder render_timeline_html(const analysis::Timeline& timeline) {
  constexpr double height = 100;
  /// Keeps one hang among a thousand passes visible.
  constexpr double min_failure_bar_height = 8;
  HtmlBuilder html;
  uint64_t max_slot_run_count = 0;
  for (const analysis::TimeSlot& slot : timeline.slots)
    max_slot_run_count =
        std::max(max_slot_run_count, slot.passes + slot.hangs + slot.other_failures + slot.without_result);
  if (max_slot_run_count == 0) return html;
  html.add(
      "<svg class=timeline viewBox='0 0 {} 120' preserveAspectRatio=none role=img aria-label='Runs over "
      "time'>",
      timeline.slots.size());
  for (size_t index = 0; index < timeline.slots.size(); ++index) {
    const analysis::TimeSlot& slot = timeline.slots[index];
    const std::tuple<uint64_t, const char*, double> layers[] = {
        {slot.hangs, "hang", min_failure_bar_height},
        {slot.other_failures, "fail", min_failure_bar_height},
        {slot.passes, "pass", 0},
        {slot.without_result, "skip", 0}};
    HtmlBuilder bars;
    for (double top = 120; const auto& [count, name, min_height] : layers) {
      if (count == 0) continue;
      const double size =
          std::max(min_height, height * static_cast<double>(count) / static_cast<double>(max_slot_run_count));
      bars.add("<rect class={} x={} y={:.1f} width=.85 height={:.1f} />", name, index, top -= size, size);
    }
    if (!bars.empty())
      html.add("<g><title>{}: {} passed, {} hung, {} other failures</title>{}</g>",
               format_timestamp(timeline.start + timeline.slot_length * static_cast<int64_t>(index)),
               slot.passes, slot.hangs, slot.other_failures, bars);
  }
  html.add(
      "</svg><div class=ends><span>{}</span><span class=legend><em class=pass>pass</em> <em "
      "class=hang>hang</em> <em class=fail>other failure</em> <em>no result</em>"
      " runs started in each {}</span><span>{} later</span></div>",
      format_timestamp(timeline.start), hangtrap::format_duration(timeline.slot_length),
      hangtrap::format_duration(timeline.slot_length * std::ssize(timeline.slots)));
  return html;
}

}  // namespace hangtrap::reports
