#include "reports/html/html_calls.hpp"

#include <map>

#include "reports/text/call_text.hpp"

namespace hangtrap::reports {

HtmlBuilder render_calls_html(const CallDigest& calls) {
  std::map<pid_t, size_t> thread_columns;
  for (const GpuCall& call : calls.timeline) thread_columns.try_emplace(call.tid, thread_columns.size());
  HtmlBuilder rows;
  for (const GpuCall& call : calls.timeline) {
    HtmlBuilder bars;
    for (size_t column = 0; column < thread_columns.size(); ++column) {
      // A call's bar extends through the rows of all calls that started before it returned.
      const auto active_call = std::ranges::find_if(calls.timeline, [&](const GpuCall& other_call) {
        return thread_columns.at(other_call.tid) == column && other_call.start <= call.start &&
               (!other_call.duration || other_call.start + *other_call.duration >= call.start);
      });
      bars.add("<i class='{}{}'></i>",
               active_call == calls.timeline.end() ? ""
               : !active_call->duration            ? "hang"
               : active_call->failed               ? "fail"
                                                   : "pass",
               column == thread_columns.at(call.tid) ? " begins" : "");
    }
    rows.add(
        "<tr class='item {}'><td class=number>{:.6f}<td class=lanes>{}<td "
        "class=number>{}<td><code><b>{}</b>({})</code>{}"
        "<td>{}<td class=number>{}<td>{}",
        !call.duration ? "hang"
        : call.failed  ? "fail"
                       : "",
        Seconds(call.start).count(), bars, call.tid, call.name, format_call_arguments(call),
        call.kernel.empty() ? "" : ' ' + call.kernel, fmt::format("{}", fmt::join(call.devices, ", ")),
        format_call_duration(call, calls), format_call_result(call));
  }
  HtmlBuilder html;
  if (!rows.empty())
    html.add(
        "<table class=calls><tr><th class=number>Start, s<th><th class=number>Thread<th>Call<th>Device<th "
        "class=number>Duration<th>Result{}</table>",
        rows);
  return html;
}

}  // namespace hangtrap::reports
