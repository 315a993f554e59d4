#pragma once

#include "evidence/diagnosis.hpp"
#include "evidence/missing_evidence.hpp"
#include "evidence/system_state.hpp"

namespace hangtrap {

/// The version of every stored file and of the JSON that commands print.
constexpr int format_version = 1;

struct Sample {
  /// Relative to the start of the snapshot.
  Duration time_offset{};
  std::vector<Process> processes;
};
BOOST_DESCRIBE_STRUCT(Sample, (), (time_offset, processes))
HANGTRAP_STORED_NAME(&Sample::time_offset, "at")

/// The content of the program's last heartbeat.
struct Phase {
  LabelText name;
  std::optional<uint64_t> iteration;
};
BOOST_DESCRIBE_STRUCT(Phase, (), (name, iteration))

struct Crash {
  pid_t pid = 0;
  pid_t tid = 0;
  SystemText signal;
  std::optional<Address> address;
};
BOOST_DESCRIBE_STRUCT(Crash, (), (pid, tid, signal, address))

/// A summary of one node of a job.
struct NodeSummary {
  HostText name;
  /// Why the node sent no snapshot.
  SystemText capture_error;
  std::vector<RankGroup> groups;
  std::vector<uint32_t> ranks;
  std::optional<uint32_t> rank_count;
  uint64_t process_count = 0;
  std::vector<SystemText> gpus;
  std::vector<SettingText> kernel_events;
  Identity identity;
  /// The directory of the node's full snapshot, relative to the output directory.
  SystemText directory;
  /// Only for the few most relevant nodes.
  std::optional<SystemState> state;
  std::vector<KernelLogLine> kernel_log;
  std::vector<RankOperation> rank_operations;
};
BOOST_DESCRIBE_STRUCT(NodeSummary, (),
                      (name, capture_error, groups, ranks, rank_count, process_count, gpus, kernel_events,
                       identity, directory, state, kernel_log, rank_operations))
HANGTRAP_STORED_NAME(&NodeSummary::capture_error, "silence")
HANGTRAP_STORED_NAME(&NodeSummary::process_count, "processes")
HANGTRAP_STORED_NAME(&NodeSummary::directory, "folder")

struct Snapshot {
  int format = format_version;
  Timestamp capture_time{};
  SystemState state;
  std::vector<KernelLogLine> kernel_log;
  Identity identity;
  /// Samples of all threads. Reports show the first; later ones reveal which threads change.
  std::vector<Sample> samples;
  /// Repeated samples of only the running threads, to distinguish a spin from a computation.
  std::vector<Sample> running_thread_samples;
  std::vector<MissingEvidence> missing_evidence;
  /// The time since the last progress, if a watchdog was tracking it.
  std::optional<Duration> no_progress_duration;
  /// During that time the run printed, but only lines that it had printed before.
  bool has_only_repeated_output = false;
  /// The watchdog terminated the run for this stall.
  bool declared_hung = false;
  std::optional<Phase> phase;
  std::optional<Crash> crash;
  /// The hang was simulated by the drill scenario.
  bool drill = false;
  /// Processes that survived SIGKILL.
  std::vector<pid_t> unkillable_pids;
  /// Output that the processes had buffered and not yet flushed.
  FreeText unflushed_output;
  std::optional<Diagnosis> diagnosis;
  /// For a multi-node job. The fields above then describe the first node, except that the first sample also
  /// has processes of other nodes, and the diagnosis covers all ranks.
  std::vector<NodeSummary> nodes;
  std::vector<DeadChild> dead_children;
  std::vector<GpuQueue> queues;
  std::vector<RankOperation> rank_operations;
  /// The core files from which the processes were read. Empty for live processes.
  std::vector<PathText> source_cores;
  /// The core files that --save-core stored, relative to the output directory. They never enter a bundle.
  std::vector<SystemText> saved_cores;

  /// Process and thread ids are not unique across nodes; those in the diagnosis refer to the first node.
  bool is_on_first_node(const Process& process) const {
    return nodes.empty() || process.node == nodes[0].name;
  }

  const std::vector<Process>& get_processes() const { return samples.front().processes; }
};
BOOST_DESCRIBE_STRUCT(Snapshot, (),
                      (format, capture_time, state, kernel_log, identity, samples, running_thread_samples,
                       missing_evidence, no_progress_duration, has_only_repeated_output, declared_hung, phase,
                       crash, drill, unkillable_pids, unflushed_output, diagnosis, nodes, dead_children,
                       queues, rank_operations, source_cores, saved_cores))
HANGTRAP_STORED_NAME(&Snapshot::capture_time, "taken")
HANGTRAP_STORED_NAME(&Snapshot::running_thread_samples, "glimpses")
HANGTRAP_STORED_NAME(&Snapshot::missing_evidence, "gaps")
HANGTRAP_STORED_NAME(&Snapshot::no_progress_duration, "silence")
HANGTRAP_STORED_NAME(&Snapshot::has_only_repeated_output, "prints_nothing_new")
HANGTRAP_STORED_NAME(&Snapshot::unkillable_pids, "survivors")

}  // namespace hangtrap
