// Simulates the nodes of a large job, and merges their snapshots as attach --job does.
//   bench-ranks write TEMPLATE DIRECTORY RANKS      bench-ranks merge DIRECTORY
// TEMPLATE is the snapshot of a real job of eight ranks, of which rank 3 is stuck.
#include <fmt/format.h>

#include <iostream>
#include <numeric>

#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/node_merge.hpp"
#include "evidence/json.hpp"
#include "harness/launchers/multi_node_capture.hpp"

namespace {

using namespace hangtrap;

constexpr uint32_t ranks_per_node = 8;
constexpr uint32_t stuck_rank = 3;

/// Replaces the process `stuck` with a copy of the process `healthy` that has its own process and thread ids.
void replace_stuck_rank(Sample& sample, pid_t stuck, pid_t healthy) {
  std::erase_if(sample.processes, [&](const Process& process) { return process.pid == stuck; });
  const auto healthy_process = std::ranges::find(sample.processes, healthy, &Process::pid);
  if (healthy_process == sample.processes.end()) return;
  Process copy = *healthy_process;
  copy.pid += 1'000'000;
  for (Thread& thread : copy.threads) thread.tid += 1'000'000;
  if (copy.rank) copy.rank = stuck_rank;
  sample.processes.push_back(std::move(copy));
}

/// Gives each rank the operations of a flight recorder: one group for the job, and one for its node.
void add_rank_operations(Snapshot& snapshot, uint32_t node, bool has_stuck_rank) {
  std::vector<uint32_t> members(ranks_per_node);
  std::iota(members.begin(), members.end(), node * ranks_per_node);
  for (const uint32_t rank : members) {
    for (uint64_t sequence = 1205; sequence <= 1207; ++sequence) {
      if (sequence == 1207 && has_stuck_rank && rank % ranks_per_node == stuck_rank) break;
      RankOperation operation{.source = OperationSource::flight_recorder,
                              .rank = rank,
                              .group = "0",
                              .operation = "all_reduce",
                              .state = sequence == 1207 ? OperationState::pending : OperationState::completed,
                              .sequence = sequence,
                              .sizes = {4096, 4096},
                              .data_type = "Float"};
      snapshot.rank_operations.push_back(operation);
      if (sequence == 1207) continue;
      operation.group = std::to_string(node + 1);
      operation.group_ranks = members;
      snapshot.rank_operations.push_back(operation);
    }
  }
}

void write_nodes(const Snapshot& real, const std::string& path, uint32_t ranks,
                 const analysis::Rules& rules) {
  const auto get_rank_pid = [&](uint32_t rank) {
    return std::ranges::find(real.get_processes(), std::optional(rank), &Process::rank)->pid;
  };
  Snapshot healthy = real;
  for (auto* samples : {&healthy.samples, &healthy.running_thread_samples}) {
    for (Sample& sample : *samples) replace_stuck_rank(sample, get_rank_pid(stuck_rank), get_rank_pid(0));
  }
  const uint32_t nodes = ranks / ranks_per_node;
  for (uint32_t node = 0; node < nodes; ++node) {
    Snapshot snapshot = node == nodes * 2 / 3 ? real : healthy;
    const std::string name = fmt::format("cn{:05}", node);
    snapshot.identity.hosts = {name + ".cluster.example"};
    for (Process& process : snapshot.samples.front().processes) {
      if (process.rank) process.rank = *process.rank + node * ranks_per_node, process.rank_count = ranks;
    }
    add_rank_operations(snapshot, node, node == nodes * 2 / 3);
    snapshot.diagnosis = analysis::diagnose_snapshot(snapshot, rules);
    const OutputDirectory directory =
        OutputDirectory::create(fmt::format("{}/{}/{}", path, OutputDirectory::nodes_subdirectory, node + 1));
    store_snapshot(directory.get_snapshot_path(), snapshot);
    os::replace_file(harness::get_node_summary_path(directory.get_path()),
                     to_json_line(analysis::summarize_node(snapshot, name)));
  }
  store_snapshot(path + "/snapshot.json", real);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  analysis::Rules rules;
  rules.add_file(os::read_whole_file(os::get_installation_directory() + "/../rules.toml", os::MiB),
                 "rules.toml");
  if (arguments.size() == 4 && arguments[0] == "write") {
    write_nodes(load_snapshot(arguments[1]), arguments[2], static_cast<uint32_t>(std::stoul(arguments[3])),
                rules);
  } else if (arguments.size() == 2 && arguments[0] == "merge") {
    const OutputDirectory directory = OutputDirectory::open(arguments[1]);
    const size_t nodes =
        os::list_numeric_entries(directory.get_path() + '/' + OutputDirectory::nodes_subdirectory).size();
    store_snapshot(
        directory.get_snapshot_path(),
        harness::merge_node_captures(
            {harness::load_node_summaries(directory, OutputDirectory::nodes_subdirectory, 1, nodes)},
            directory, rules));
  } else {
    return 2;
  }
}
