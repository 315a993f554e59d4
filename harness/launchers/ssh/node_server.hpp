#pragma once

#include "analysis/rules.hpp"

namespace hangtrap::harness::ssh {

/// The body of `hangtrap attach --serve`. Reads a NodeRequest from standard input, executes it, and writes a
/// NodeResponse to standard output. The request's rules are added to `rules`.
void serve_node_request(analysis::Rules rules);

}  // namespace hangtrap::harness::ssh
