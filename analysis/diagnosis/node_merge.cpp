#include "analysis/diagnosis/node_merge.hpp"

#include <map>
#include <set>

#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/mpi_message_matching.hpp"
#include "analysis/diagnosis/rank_diagnosis.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_detailed_node_count = 32;
constexpr size_t max_merged_process_count = 128;

/// The node of the most likely root cause comes first, then nodes with kernel log events, then one node for
/// each other rank group.
void sort_nodes_by_relevance(std::vector<NodeSummary>& nodes) {
  std::map<std::string, size_t> group_indexes;
  for (const RankGroup& group : compare_ranks(nodes).groups)
    group_indexes.try_emplace(group.node, group_indexes.size());
  const auto get_sort_key = [&](const NodeSummary& node) {
    const size_t group_index =
        group_indexes.contains(node.name) ? group_indexes.at(node.name) : group_indexes.size();
    return std::tuple(node.process_count == 0, group_index != 0, node.kernel_events.empty(), group_index);
  };
  std::ranges::stable_sort(nodes, {}, get_sort_key);
}

void merge_node_processes(Snapshot& job_snapshot, Snapshot& node_snapshot, const NodeSummary& node) {
  std::vector<Process>& merged_processes = job_snapshot.samples.front().processes;
  for (Process& process : node_snapshot.samples.front().processes) {
    if (merged_processes.size() >= max_merged_process_count) break;
    merged_processes.emplace_back(std::move(process)).node = node.name;
  }
  for (MissingEvidence& missing : node_snapshot.missing_evidence) {
    if (missing.pid && job_snapshot.missing_evidence.size() >= max_merged_process_count) continue;
    add_missing_evidence(job_snapshot.missing_evidence, std::move(missing));
  }
}

}  // namespace

NodeSummary summarize_node(const Snapshot& snapshot, const std::string& name) {
  NodeSummary node{.name = name,
                   .groups = snapshot.diagnosis->ranks,
                   .process_count = snapshot.get_processes().size(),
                   .kernel_events = snapshot.diagnosis->kernel_events,
                   .identity = snapshot.identity,
                   .rank_operations = snapshot.rank_operations};
  for (const RankGroup& group : node.groups)
    node.ranks.insert(node.ranks.end(), group.ranks.begin(), group.ranks.end());
  std::ranges::sort(node.ranks);
  for (const Process& process : snapshot.get_processes())
    node.rank_count = std::max(node.rank_count, process.rank_count);
  for (const Device& device : snapshot.state.devices)
    node.gpus.emplace_back(device.name + (device.isa.empty() ? "" : " (" + device.isa + ')'));
  return node;
}

MissingEvidence describe_failed_node(const NodeSummary& node) {
  return {.item = "a node", .reason = node.capture_error, .location = std::string(node.name)};
}

Snapshot merge_nodes(std::vector<NodeSummary> nodes, const std::function<Snapshot(const NodeSummary&)>& load,
                     const Rules& rules) {
  sort_nodes_by_relevance(nodes);
  if (nodes.empty() || nodes.front().process_count == 0)
    throw std::runtime_error("no process of the job was found on any node");
  Snapshot job_snapshot = load(nodes.front());
  for (Process& process : job_snapshot.samples.front().processes) process.node = nodes.front().name;
  for (DriverDump& dump : job_snapshot.state.dumps)
    dump.file.insert(
        0, dump.file.empty() || nodes.front().directory.empty() ? "" : nodes.front().directory + '/');
  std::set<IdentityText> hosts(job_snapshot.identity.hosts.begin(), job_snapshot.identity.hosts.end());
  size_t total_process_count = 0;
  for (size_t index = 0; index < nodes.size(); ++index) {
    NodeSummary& node = nodes[index];
    total_process_count += node.process_count;
    hosts.insert(node.identity.hosts.begin(), node.identity.hosts.end());
    hosts.insert(std::string(node.name));
    node.identity.hosts.clear();
    merge_identity(job_snapshot.identity, std::exchange(node.identity, {}));
    if (!node.capture_error.empty()) job_snapshot.missing_evidence.push_back(describe_failed_node(node));
    if (index == 0 || index >= max_detailed_node_count || !node.capture_error.empty()) continue;
    try {
      Snapshot node_snapshot = load(node);
      merge_node_processes(job_snapshot, node_snapshot, node);
      node.state = std::move(node_snapshot.state);
      node.kernel_log = std::move(node_snapshot.kernel_log);
    } catch (const std::exception&) {
      job_snapshot.missing_evidence.push_back({.item = "a node's stacks and driver state",
                                               .reason = "its file is missing or damaged",
                                               .location = std::string(node.name)});
    }
  }
  job_snapshot.identity.hosts.assign(hosts.begin(), hosts.end());
  if (total_process_count > job_snapshot.get_processes().size() || nodes.size() > max_detailed_node_count)
    job_snapshot.missing_evidence.push_back(
        {"the full stacks of some ranks, and the driver state of some nodes",
         "a report shows at most 128 processes and 32 nodes; each node's directory has its full snapshot"});
  std::vector<RankOperation*> operations;
  for (NodeSummary& node : nodes) {
    for (RankOperation& operation : node.rank_operations) operations.push_back(&operation);
  }
  complete_matched_messages(operations);
  job_snapshot.nodes = std::move(nodes);
  job_snapshot.diagnosis = diagnose_snapshot(job_snapshot, rules);
  return job_snapshot;
}

}  // namespace hangtrap::analysis
