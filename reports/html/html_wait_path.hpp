#pragma once

#include "evidence/snapshot.hpp"
#include "reports/html/html_builder.hpp"

namespace hangtrap::reports {

/// Draws the path through the wait-for graph as boxes and arrows. Empty if the path has fewer than two nodes.
HtmlBuilder render_wait_path_html(const Snapshot& snapshot);

}  // namespace hangtrap::reports
