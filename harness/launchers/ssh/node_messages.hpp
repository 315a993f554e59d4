#pragma once

#include <set>
#include <stdexcept>

#include "evidence/named_file.hpp"
#include "harness/attach/capture_options.hpp"
#include "harness/launchers/process_selection.hpp"

// The request that a node's helper reads from its standard input, and the response that it writes. Each is a
// header line with hangtrap's version, then fields of the form "NAME SIZE\nCONTENT", then an end marker. Text
// before the header is skipped, because a login script can print some.
namespace hangtrap::harness::ssh {

enum class NodeAction { capture, terminate };

struct NodeRequest {
  NodeAction action = NodeAction::capture;
  /// The name by which the job knows the node.
  std::string node_name;
  /// Its start time is converted to the receiver's clock. Its excluded processes reach only a receiver on the
  /// sender's machine.
  ProcessSelection selection;

  /// For a capture. `rule_texts` replaces the options' rule files, and the hosts are not sent.
  CaptureOptions options;
  std::vector<std::string> rule_texts;
  std::string debuginfod_urls;

  /// For a termination.
  std::set<ProcessId> known_processes;
  Duration grace_period{};
  Duration exit_timeout{};
};

struct NodeResponse {
  /// See read_machine_id.
  std::string machine_id;
  /// After a capture: the processes that a termination would end.
  std::set<ProcessId> owned_processes;
  /// After a termination.
  bool has_survivors = false;
  /// The node's directory, by relative path. It is empty if the job has no process on the node.
  std::vector<NamedFile> files;
  /// False if the response was cut off. It then has the fields that arrived whole.
  bool is_complete = true;
};

/// The sender runs another version of hangtrap.
struct VersionMismatchError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Returns a string that is equal for two processes if a pid means the same to both.
std::string read_machine_id();

std::string encode_request(const NodeRequest& request);
std::string encode_response(const NodeResponse& response);

/// These throw std::runtime_error if `bytes` has no valid message. A response can name only the files that a
/// node's directory has.
NodeRequest decode_request(std::string_view bytes);
NodeResponse decode_response(std::string_view bytes);

}  // namespace hangtrap::harness::ssh
