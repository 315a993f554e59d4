#pragma once

#include "analysis/rules.hpp"
#include "reports/html/html_builder.hpp"
#include "reports/text/stack_text.hpp"

namespace hangtrap::reports {

/// Renders each group of threads with identical stacks once, with runtime frames highlighted.
HtmlBuilder render_threads_html(const Snapshot& snapshot, ThreadSelection thread_selection,
                                const analysis::Rules& rules);

/// Renders all stacks as a tree merged from the outermost frame, with the paths to the stuck threads
/// expanded.
HtmlBuilder render_stack_tree_html(const Snapshot& snapshot, const analysis::Rules& rules);

}  // namespace hangtrap::reports
