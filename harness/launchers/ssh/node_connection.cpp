#include "harness/launchers/ssh/node_connection.hpp"

#include "analysis/regex.hpp"
#include "evidence/decision_log.hpp"
#include "harness/launchers/ssh/piped_command.hpp"
#include "harness/launchers/ssh/ssh_launcher.hpp"
#include "os/files/file_io.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness::ssh {
namespace {

/// Enough for a snapshot and a driver dump of the maximum size.
constexpr size_t max_response_size = 512 * os::MiB;

/// The messages of ssh name hosts, users and key files, so evidence gets only their category.
const char* classify_connection_error(std::string_view errors) {
  static const std::pair<analysis::Regex, const char*> reasons[] = {
      {analysis::Regex("Host key verification failed"),
       "ssh could not verify the node's host key; connect to it once with ssh"},
      {analysis::Regex(R"(Permission denied \(|Too many authentication failures)"),
       "ssh could not log in without a prompt; set up a key or an agent"},
      {analysis::Regex("Could not resolve hostname"), "ssh could not resolve the node's name"},
      {analysis::Regex("ssh: connect to host|Connection (closed|reset)|closed by remote host"),
       "ssh could not connect to the node, or lost the connection"},
      {analysis::Regex("exec: hangtrap: not found|hangtrap: (command )?not found"),
       "hangtrap is not installed on the node, at the same path or on PATH"},
      {analysis::Regex("not expected: --serve"), "the node has another version of hangtrap"}};
  for (const auto& [pattern, reason] : reasons) {
    if (pattern.is_found_in(errors)) return reason;
  }
  return "ssh or hangtrap failed on the node; --verbose shows the message";
}

}  // namespace

NodeExchange exchange_with_node(const NodeRequest& request, Duration timeout) {
  NodeExchange exchange;
  PipedOutput output;
  try {
    const os::Command command = SshLauncher().create_helper_command(
        {.nodes = {request.node_name}},
        {os::get_installation_directory() + "/hangtrap", "attach", "--serve"});
    output = run_piped_command(command, encode_request(request), make_deadline(timeout), max_response_size);
    const std::string_view errors = os::trim_whitespace(output.errors);
    exchange.error_line = errors.substr(errors.rfind('\n') + 1);
  } catch (const std::runtime_error& error) {
    exchange = {std::nullopt, "ssh could not be started; --verbose shows the message", error.what()};
    log_decision("ssh", "node {}: {}", request.node_name, error.what());
    return exchange;
  }
  if (!output.timed_out) exchange.failure_reason = classify_connection_error(output.errors);
  try {
    exchange.response = decode_response(output.text);
  } catch (const VersionMismatchError&) {
    exchange.failure_reason = "the node has another version of hangtrap";
  } catch (const std::runtime_error&) {
    // The reason comes from standard error.
  }
  if (exchange.response && exchange.response->is_complete) {
    log_decision("ssh", "node {} responded with {} bytes", request.node_name, output.text.size());
  } else {
    log_decision("ssh", "node {}: {}: {}", request.node_name, exchange.failure_reason, exchange.error_line);
  }
  return exchange;
}

}  // namespace hangtrap::harness::ssh
