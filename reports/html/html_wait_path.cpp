#include "reports/html/html_wait_path.hpp"

#include "reports/text/wait_text.hpp"

namespace hangtrap::reports {

HtmlBuilder render_wait_path_html(const Snapshot& snapshot) {
  const std::vector<WaitStep> steps = list_wait_steps(snapshot);
  HtmlBuilder items;
  for (const WaitStep& step : steps) {
    const bool closes_cycle =
        &step == &steps.back() && std::ranges::count(steps, step.node, &WaitStep::node) > 1;
    items.add("<li class='node{}'><b>{}{}</b> <code>{}</code>",
              step.is_root_cause ? " cause"
              : closes_cycle     ? " again"
                                 : "",
              closes_cycle ? "back to " : "", step.node, step.location);
    if (!step.wait.empty())
      items.add("<li class='edge{}'>{}", step.is_inferred ? " inferred" : "", step.wait);
  }
  HtmlBuilder html;
  if (steps.size() > 1) html.add("<ol class='waits item' aria-label='Wait-for path'>{}</ol>", items);
  return html;
}

}  // namespace hangtrap::reports
