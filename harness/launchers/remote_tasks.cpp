#include "harness/launchers/remote_tasks.hpp"

#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/node_merge.hpp"
#include "evidence/decision_log.hpp"
#include "harness/launchers/ssh/host_list.hpp"
#include "os/files/file_io.hpp"
#include "os/process/procfs.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::harness {
namespace {

/// Returns true if a local process is hung for a reason of its own. A launcher command or a script that only
/// waits for its step is diagnosed as blocked, outside any GPU API.
bool has_local_hang(const Diagnosis& local_diagnosis, const Launcher& launcher) {
  if (local_diagnosis.root_cause_threads.empty() ||
      launcher.is_step_command(local_diagnosis.root_cause_threads.front().process))
    return false;
  return (local_diagnosis.kind != HangKind::blocked && local_diagnosis.kind != HangKind::unknown) ||
         !local_diagnosis.root_cause_threads.front().api.empty();
}

void add_missing_tasks(Snapshot& snapshot, const LauncherNames& names, const std::string& reason) {
  snapshot.missing_evidence.push_back({SystemText("the tasks of " + names.step_command), SystemText(reason)});
}

watchdog::CallProgress load_mpi_calls(const std::vector<NodeSummary>& nodes,
                                      const OutputDirectory& output_directory) {
  watchdog::CallProgress calls;
  for (const NodeSummary& node : nodes) {
    // A node whose capture failed can have the directory of an earlier one.
    if (!node.capture_error.empty()) continue;
    const auto text =
        os::read_file(get_node_progress_path(output_directory.get_path() + '/' + node.directory));
    if (!text) continue;
    std::string_view fields = *text;
    const auto count = os::parse_integer<uint64_t>(os::take_until(fields, ' '));
    const auto age = os::parse_integer<Duration::rep>(fields);
    if (count && age && *age >= 0) calls.add_calls({*count, Duration(*age)});
  }
  return calls;
}

bool has_process_named(const Snapshot& snapshot, const std::string& name) {
  return std::ranges::count(snapshot.get_processes(), name, &Process::name) != 0;
}

bool has_step_command(const Snapshot& snapshot, const Launcher& launcher) {
  return std::ranges::any_of(snapshot.get_processes(),
                             [&](const Process& process) { return launcher.is_step_command(process.name); });
}

/// A host list can have nodes that the job does not use.
bool has_every_rank(const std::vector<NodeSummary>& nodes) {
  std::set<uint32_t> ranks;
  uint32_t rank_count = 0;
  for (const NodeSummary& node : nodes) {
    ranks.insert(node.ranks.begin(), node.ranks.end());
    rank_count = std::max(rank_count, node.rank_count.value_or(0));
  }
  return rank_count != 0 && ranks.size() >= rank_count;
}

/// For a capture in which no node sent processes, so that there is nothing to merge.
watchdog::RemoteTaskStatus record_empty_capture(Snapshot& snapshot,
                                                const std::vector<NodeSummary>& failed_nodes,
                                                const Launcher& launcher) {
  for (const NodeSummary& node : failed_nodes)
    snapshot.missing_evidence.push_back(analysis::describe_failed_node(node));
  if (failed_nodes.empty()) {
    if (!has_step_command(snapshot, launcher)) return {};
    add_missing_tasks(snapshot, launcher.get_names(), "no process on the job's nodes was identified as one");
  }
  return {watchdog::SnapshotCoverage::partial};
}

}  // namespace

watchdog::RemoteTaskStatus RemoteTasks::add_remote_tasks(Snapshot& snapshot, Duration sampling_window,
                                                         capture::SystemMonitor& system_monitor) {
  options_.sampling_window = sampling_window;
  const LauncherNames names = get_launcher().get_names();
  const auto has_process = [&](const std::string& name) { return has_process_named(snapshot, name); };
  if (has_process(names.batch_command)) {
    snapshot.missing_evidence.push_back(
        {SystemText("the job of " + names.batch_command),
         "a batch job is not monitored from outside; run hangtrap in its script"});
    return {watchdog::SnapshotCoverage::none};
  }
  if (!has_process(names.step_command) && !has_process(names.allocation_command))
    return add_fallback_tasks(snapshot, system_monitor);
  if (std::exchange(launcher_, &get_launcher()) != &get_launcher()) steps_.clear();
  try {
    StartedSteps started = launcher_->find_started_steps(target_.list_processes());
    adopt_steps(std::move(started.steps), snapshot);
    if (!steps_.empty()) return capture_and_merge_steps(snapshot, system_monitor);
    if (started.is_queued) {
      add_missing_tasks(snapshot, names, "it is waiting in the queue");
      return {.is_queued = true};
    }
    if (!has_process(names.step_command)) return {};
    add_missing_tasks(snapshot, names, names.product + " lists no step for it");
    return {watchdog::SnapshotCoverage::partial};
  } catch (const LauncherUnavailableError&) {
    add_missing_tasks(snapshot, names, names.product + "'s controller did not respond");
    return {watchdog::SnapshotCoverage::none};
  } catch (const std::exception&) {
    add_missing_tasks(snapshot, names,
                      "the nodes could not be reached; hangtrap attach --job shows the cause");
    return {watchdog::SnapshotCoverage::partial};
  }
}

watchdog::RemoteTaskStatus RemoteTasks::add_fallback_tasks(Snapshot& snapshot,
                                                           capture::SystemMonitor& system_monitor) {
  const LauncherNames names = fallback_launcher_->get_names();
  const auto has_rank = [](const Process& process) { return process.rank.has_value(); };
  if (options_.hosts.empty() && !has_step_command(snapshot, *fallback_launcher_) &&
      std::ranges::none_of(snapshot.get_processes(), has_rank))
    return {};
  try {
    StartedSteps started = fallback_launcher_->find_started_steps(target_.list_processes());
    watchdog::RemoteTaskStatus status;
    if (!started.steps.empty()) {
      launcher_ = fallback_launcher_.get();
      adopt_steps(std::move(started.steps), snapshot);
      status = capture_and_merge_steps(snapshot, system_monitor);
    }
    if (started.has_unlisted_nodes)
      add_missing_tasks(snapshot, names, "its arguments do not name all nodes; list them with --hosts");
    if (started.has_invalid_node_list) {
      add_missing_tasks(snapshot, names,
                        "its host list is unreadable or invalid; list the nodes with --hosts");
      status.coverage = watchdog::SnapshotCoverage::partial;
    }
    return status;
  } catch (const std::exception& error) {
    log_decision("ssh", "the nodes were not captured: {}", error.what());
    add_missing_tasks(snapshot, names, "the nodes could not be captured; --verbose shows the cause");
    return {watchdog::SnapshotCoverage::partial};
  }
}

void RemoteTasks::adopt_steps(std::vector<JobStep> steps, Snapshot& snapshot) {
  steps_ = std::move(steps);
  // Node names can occur in the command line or the output, so they are redacted even if the capture fails.
  for (const JobStep& step : steps_) ssh::add_hosts_to_identity(snapshot.identity, step.nodes);
}

watchdog::RemoteTaskStatus RemoteTasks::capture_and_merge_steps(Snapshot& snapshot,
                                                                capture::SystemMonitor& system_monitor) {
  Snapshot local = snapshot;
  local.diagnosis = analysis::diagnose_snapshot(local, rules_);
  add_lone_rank_group(local, rules_);
  const bool has_local_ranks = !local.diagnosis->ranks.empty();
  // A local process is computing, so the state of the steps cannot make the run hung.
  if (!has_local_ranks && local.diagnosis->has_tag(HangTag::computing)) return {};
  NodeCaptures captures =
      capture_nodes(*launcher_, steps_, output_directory_, subdirectory_, options_, rules_.limits);
  const watchdog::CallProgress mpi_calls = load_mpi_calls(captures.nodes, output_directory_);
  const bool has_connections = launcher_->get_result_transport() == ResultTransport::connection;
  if (has_connections) steps_.front().owned_processes = std::move(captures.owned_processes);
  const auto is_captured = [](const NodeSummary& node) { return node.capture_error.empty(); };
  if (has_connections && !has_local_ranks && std::ranges::none_of(captures.nodes, is_captured))
    return record_empty_capture(snapshot, captures.nodes, *launcher_);
  // mpirun starts this node's ranks itself, and only the other nodes' through the launcher.
  if (has_local_ranks) {
    system_monitor.add_system_state(local);
    local.diagnosis = analysis::diagnose_snapshot(local, rules_);
    add_lone_rank_group(local, rules_);
    std::string node_name = launcher_->get_local_node_name();
    if (node_name.empty()) node_name = os::get_host_name();
    // A helper has captured the ranks that run on this node outside the target.
    if (has_connections && std::ranges::count(captures.nodes, node_name, &NodeSummary::name) != 0)
      node_name = node_name == "localhost" ? "127.0.0.1" : "localhost";
    captures.nodes.push_back(analysis::summarize_node(local, node_name));
  }
  Snapshot merged = merge_node_captures(std::move(captures), output_directory_, rules_, &local);
  const bool has_all_nodes =
      std::ranges::all_of(merged.nodes, is_captured) || (has_connections && has_every_rank(merged.nodes));
  const LauncherNames names = launcher_->get_names();
  if (!has_local_ranks && has_local_hang(*local.diagnosis, *launcher_) &&
      (local.diagnosis->kind == HangKind::deadlock || !merged.diagnosis->is_working())) {
    add_missing_tasks(snapshot, names,
                      "a process outside the step is stuck; the tasks are in the per-node directories");
    merge_identity(snapshot.identity, merged.identity);
  } else {
    merge_identity(merged.identity, snapshot.identity);
    snapshot = std::move(merged);
  }
  return {.coverage = has_all_nodes ? watchdog::SnapshotCoverage::full : watchdog::SnapshotCoverage::partial,
          .mpi_calls = mpi_calls};
}

void RemoteTasks::find_steps(bool is_interrupted) {
  if (is_interrupted && launcher_ == &get_launcher()) steps_.clear();
  try {
    for (const Launcher* launcher : {&get_launcher(), fallback_launcher_.get()}) {
      if (!steps_.empty()) return;
      if (is_interrupted && launcher == &get_launcher()) continue;
      launcher_ = launcher;
      steps_ = launcher->find_started_steps(target_.list_processes()).steps;
    }
  } catch (const std::exception&) {
    // The launcher command terminates its own step when it receives SIGTERM.
  }
}

bool RemoteTasks::terminate_steps(Duration timeout) {
  const auto terminate_step = [&](const JobStep& step) { return launcher_->terminate_step(step, timeout); };
  try {
    return std::ranges::count(steps_, false, terminate_step) == 0;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace hangtrap::harness
