#include "harness/launchers/ssh/connected_capture.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "harness/launchers/ssh/node_connection.hpp"
#include "os/concurrency/abandonable_work.hpp"
#include "os/files/file_io.hpp"

namespace hangtrap::harness::ssh {
namespace {

/// The time to store a response, after it has arrived.
constexpr Duration response_storage_timeout = 10s;

NodeRequest make_capture_request(const JobStep& step, const CaptureOptions& options) {
  const char* debuginfod_urls = std::getenv("DEBUGINFOD_URLS");
  NodeRequest request{.selection = step.selection,
                      .options = options,
                      .debuginfod_urls = debuginfod_urls != nullptr ? debuginfod_urls : ""};
  for (const std::string& path : options.rule_files) {
    // The rules were loaded at the start. If a file has gone since, the nodes are still captured.
    auto text = os::run_with_timeout(2s, [path] { return os::read_file(path, os::MiB); });
    if (text && *text) request.rule_texts.push_back(std::move(**text));
  }
  return request;
}

void record_lost_dumps(const std::string& directory) {
  const std::string snapshot_path = OutputDirectory::open(directory).get_snapshot_path();
  Snapshot snapshot = load_snapshot(snapshot_path);
  for (DriverDump& dump : snapshot.state.dumps) {
    if (dump.file.empty() || std::filesystem::exists(directory + '/' + dump.file)) continue;
    dump.file.clear();
    add_missing_evidence(
        snapshot.state.missing_evidence,
        {dump.description, "it did not arrive from its node within the time and size limits"});
  }
  store_snapshot(snapshot_path, snapshot);
}

/// Keeps only the names of the stored files. If that fails, `exchange` loses its response.
void store_node_files(NodeExchange& exchange, const std::string& directory) {
  if (!exchange.response || exchange.response->files.empty()) return;
  try {
    ::mkdir(directory.c_str(), 0700);
    for (NamedFile& file : exchange.response->files) {
      const std::filesystem::path path = directory + '/' + file.name;
      ::mkdir(path.parent_path().c_str(), 0700);
      os::replace_file(path, std::exchange(file.content, {}));
    }
    if (!exchange.response->is_complete) record_lost_dumps(directory);
  } catch (const std::exception& error) {
    exchange = {std::nullopt, "its snapshot could not be stored in the output directory", error.what()};
  }
}

/// Without ranks to compare, a job takes the diagnosis of its first node. A node that works must come first,
/// or the job would be taken for hung; then one that is stuck for a reason of its own.
void sort_rankless_nodes(std::vector<NodeSummary>& nodes, const OutputDirectory& output_directory) {
  std::map<std::string, std::tuple<bool, bool, bool>> priorities;
  for (const NodeSummary& node : nodes) {
    if (!node.ranks.empty() || !node.capture_error.empty()) continue;
    const Diagnosis diagnosis =
        load_snapshot(
            OutputDirectory::open(output_directory.get_path() + '/' + node.directory).get_snapshot_path())
            .diagnosis.value_or(Diagnosis{});
    priorities[node.name] = {diagnosis.has_tag(HangTag::computing), diagnosis.is_working(),
                             diagnosis.kind != HangKind::blocked && diagnosis.kind != HangKind::unknown};
  }
  std::ranges::stable_sort(nodes, std::greater(),
                           [&](const NodeSummary& node) { return priorities[node.name]; });
}

}  // namespace

NodeCaptures capture_connected_nodes(const JobStep& step, const OutputDirectory& output_directory,
                                     const std::string& subdirectory, size_t first_directory_number,
                                     const CaptureOptions& options, const analysis::Limits& limits) {
  const auto get_directory = [path = output_directory.get_path() + '/' + subdirectory,
                              first_directory_number](size_t index) {
    return fmt::format("{}/{}", path, first_directory_number + index);
  };
  const Duration timeout = limits.node_capture_timeout;
  const auto exchanges = os::map_with_timeout(
      step.nodes.size(),
      {timeout + response_storage_timeout, limits.max_node_launch_count, step.nodes.size()},
      [get_directory, timeout, nodes = step.nodes,
       common_request = make_capture_request(step, options)](size_t index) {
        NodeRequest request = common_request;
        request.node_name = nodes[index];
        NodeExchange exchange = exchange_with_node(request, timeout);
        store_node_files(exchange, get_directory(index));
        return exchange;
      });

  NodeCaptures captures;
  std::set<std::string> machine_ids;
  for (size_t index = 0; index < step.nodes.size(); ++index) {
    const std::string& name = step.nodes[index];
    const NodeExchange exchange = exchanges[index].value_or(NodeExchange{});
    const std::optional<NodeResponse>& response = exchange.response;
    if (response && response->is_complete && response->files.empty()) continue;
    std::vector<NodeSummary> summaries;
    if (response)
      summaries = load_node_summaries(output_directory, subdirectory, first_directory_number + index, 1);
    if (summaries.empty()) {
      captures.nodes.push_back({.name = name, .capture_error = SystemText(exchange.failure_reason)});
      if (captures.first_error.empty())
        captures.first_error =
            fmt::format("{}: {}{}", name, exchange.failure_reason,
                        exchange.error_line.empty() ? "" : " (" + exchange.error_line + ')');
    } else if (machine_ids.insert(response->machine_id).second) {
      captures.nodes.push_back(std::move(summaries.front()));
      captures.owned_processes[name] = response->owned_processes;
    } else {
      std::error_code ignored;
      std::filesystem::remove_all(get_directory(index), ignored);
    }
  }
  sort_rankless_nodes(captures.nodes, output_directory);
  return captures;
}

}  // namespace hangtrap::harness::ssh
