#pragma once

#include "harness/launchers/ssh/node_messages.hpp"

namespace hangtrap::harness::ssh {

struct NodeExchange {
  /// It can be incomplete.
  std::optional<NodeResponse> response;
  /// Why there is no complete response, as a fixed phrase that names no host or user.
  std::string failure_reason = "the node did not respond in time";
  /// The last line that ssh or the helper wrote to standard error.
  std::string error_line;
};

/// Starts the helper on `request.node_name`, and returns within `timeout`. Does not throw
/// if that fails.
NodeExchange exchange_with_node(const NodeRequest& request, Duration timeout);

}  // namespace hangtrap::harness::ssh
