#pragma once

#include "evidence/gpu_calls.hpp"
#include "reports/html/html_builder.hpp"

namespace hangtrap::reports {

/// Renders the last calls of all threads in chronological order, with one timeline column per thread.
HtmlBuilder render_calls_html(const CallDigest& calls);

}  // namespace hangtrap::reports
