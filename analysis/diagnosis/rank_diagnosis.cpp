#include "analysis/diagnosis/rank_diagnosis.hpp"

#include <map>
#include <set>

#include "analysis/diagnosis/collectives/collective_frames.hpp"
#include "analysis/diagnosis/diagnose.hpp"
#include "analysis/diagnosis/hints.hpp"
#include "analysis/diagnosis/thread_activity.hpp"
#include "evidence/gpu_names.hpp"

namespace hangtrap::analysis {
namespace {

/// Empty for launchers and their helper processes.
using Rank = std::optional<uint32_t>;

constexpr size_t max_call_path_length = 40;
constexpr size_t max_call_path_count = 200;

/// Returns the frames down to the entry point of a runtime. Deeper frames differ randomly between ranks.
std::vector<CallPathFrame> build_call_path(const ThreadHistory& history) {
  const Stack stable_stack = history.get_stable_stack();
  std::vector<CallPathFrame> path;
  for (auto stack_frame = stable_stack.rbegin();
       stack_frame != stable_stack.rend() && path.size() < max_call_path_length; ++stack_frame) {
    const Frame& frame = *stack_frame->frame;
    if (stack_frame->layer == CodeLayer::system || frame.function == "_start") continue;
    if (frame.function.empty() && !path.empty() && path.back().function.empty() &&
        path.back().module == stack_frame->module)
      continue;
    const std::string collective = get_collective_name(frame);
    path.push_back({collective.starts_with("MPI_") ? ProgramText(collective) : frame.function,
                    frame.origin == FrameOrigin::python ? frame.file : PathText(stack_frame->module)});
    if (!collective.empty() || (stack_frame->layer != CodeLayer::program &&
                                stack_frame.base() - 1 < find_innermost_program_frame(stable_stack)))
      break;
  }
  return path;
}

/// A DataLoader worker is part of its rank only while the rank waits for a batch.
std::vector<const Process*> list_idle_workers(const Snapshot& snapshot) {
  std::set<Rank> loading_ranks;
  std::vector<const Process*> workers;
  for (const Process& process : snapshot.get_processes()) {
    if (!process.rank || !snapshot.is_on_first_node(process)) continue;
    if (waits_for_data_loader(process)) loading_ranks.insert(process.rank);
    if (is_data_loader_worker(process)) workers.push_back(&process);
  }
  std::erase_if(workers, [&](const Process* worker) { return loading_ranks.contains(worker->rank); });
  return workers;
}

std::map<Rank, Snapshot> split_snapshot_by_rank(const Snapshot& snapshot) {
  std::map<pid_t, Rank> ranks;
  for (const Process& process : snapshot.get_processes()) {
    if (snapshot.is_on_first_node(process)) ranks[process.pid] = process.rank;
  }
  for (const Process* worker : list_idle_workers(snapshot)) ranks.erase(worker->pid);
  std::map<Rank, Snapshot> rank_snapshots;
  for (const auto& [pid, rank] : ranks)
    rank_snapshots.try_emplace(rank, Snapshot{.capture_time = snapshot.capture_time,
                                              .no_progress_duration = snapshot.no_progress_duration,
                                              .unkillable_pids = snapshot.unkillable_pids,
                                              .dead_children = snapshot.dead_children,
                                              .queues = snapshot.queues,
                                              .source_cores = snapshot.source_cores});
  for (const auto list : {&Snapshot::samples, &Snapshot::running_thread_samples}) {
    for (const Sample& sample : snapshot.*list) {
      for (auto& entry : rank_snapshots) (entry.second.*list).push_back({sample.time_offset});
      for (const Process& process : sample.processes) {
        if (ranks.contains(process.pid) && (process.node.empty() || snapshot.is_on_first_node(process)))
          (rank_snapshots.at(ranks[process.pid]).*list).back().processes.push_back(process);
      }
    }
  }
  return rank_snapshots;
}

/// Whether the root-cause thread is representative of the rank. Runtimes have helper threads that wait and
/// spin in every rank.
bool is_conclusive(const Diagnosis& diagnosis) {
  const ThreadLocation& location = diagnosis.root_cause_threads.front();
  if (diagnosis.kind == HangKind::uninterruptible || diagnosis.kind == HangKind::deadlock ||
      diagnosis.has_tag(HangTag::stopped))
    return true;
  return diagnosis.is_working() ||
         (!location.caller.empty() && (diagnosis.kind != HangKind::blocked || is_gpu_api(location.api)));
}

/// NCCL's calls return at once, and the rank then waits for their kernels in a later synchronization.
bool may_wait_for_nccl_kernel(const ThreadHistory& history) {
  return find_nccl_module(history.get_process()) != nullptr &&
         history.get_sample_fraction([](const ThreadSample& sample) {
           return is_in_gpu_synchronization(*sample.process, *sample.thread);
         }) == 1;
}

/// Declares `rank_snapshot` hung if the rank is busy-polling, which would otherwise count as a computation.
std::optional<std::pair<RankGroup, Diagnosis>> diagnose_rank(Snapshot& rank_snapshot, Rank rank,
                                                             const Rules& rules) {
  Diagnosis diagnosis = diagnose_threads(rank_snapshot, rules);
  if (diagnosis.root_cause_threads.empty()) return std::nullopt;
  const std::vector<ThreadHistory> histories = build_thread_histories(rank_snapshot, rules);
  const auto find_history = [&](pid_t tid) {
    return std::ranges::find(histories, tid, [](auto& item) { return item.get_thread().tid; });
  };
  auto selected_history = find_history(diagnosis.root_cause_threads.front().tid);
  if (diagnosis.is_working() && diagnosis.has_tag(HangTag::computing) && is_busy_polling(*selected_history)) {
    rank_snapshot.declared_hung = true;
    diagnosis = diagnose_threads(rank_snapshot, rules, selected_history->get_thread().tid);
  }
  const bool has_conclusive_diagnosis = is_conclusive(diagnosis);
  if (!has_conclusive_diagnosis && find_collective(*selected_history).empty() &&
      !is_data_loader_worker(selected_history->get_process())) {
    const auto collective_history =
        std::ranges::find_if(histories, [](auto& item) { return !find_collective(item).empty(); });
    const auto main = find_history(selected_history->get_process().pid);
    const bool prefers_main_thread =
        main != histories.end() && main->get_thread().call && main->get_thread().call->name != "futex";
    selected_history = collective_history != histories.end() ? collective_history
                       : prefers_main_thread                 ? main
                                                             : selected_history;
    diagnosis = diagnose_threads(rank_snapshot, rules, selected_history->get_thread().tid);
  }
  RankGroup group{.kind = diagnosis.kind,
                  .collective = SystemText(find_collective(*selected_history)),
                  .location = diagnosis.root_cause_threads.front(),
                  .path = build_call_path(*selected_history),
                  .signature = diagnosis.signature};
  if (rank) group.ranks = {*rank};
  const bool is_suspended =
      diagnosis.kind == HangKind::uninterruptible || diagnosis.has_tag(HangTag::stopped);
  const bool is_computing = diagnosis.has_tag(HangTag::computing) ||
                            (!rank_snapshot.source_cores.empty() && diagnosis.kind == HangKind::unknown &&
                             selected_history->get_thread().state == "R");
  group.state = is_suspended ? RankState::held
                : !group.collective.empty()
                    ? (diagnosis.is_working() ? RankState::communicating : RankState::waiting)
                : !diagnosis.is_working() && may_wait_for_nccl_kernel(*selected_history) ? RankState::waiting
                : is_computing                       ? RankState::computing
                : diagnosis.has_tag(HangTag::moving) ? RankState::moving
                : has_conclusive_diagnosis           ? RankState::stuck
                                                     : RankState::blocked;
  // Ignore a launcher, which waits by design, unless it is stopped or uninterruptible: the rank of such a
  // process cannot always be read.
  if (!rank && !is_suspended) return std::nullopt;
  return std::pair(std::move(group), std::move(diagnosis));
}

std::vector<uint32_t> find_missing_ranks(const std::vector<NodeSummary>& nodes) {
  uint32_t count = 0;
  for (const NodeSummary& node : nodes) count = std::max(count, node.rank_count.value_or(0));
  std::vector<bool> is_seen(count);
  for (const NodeSummary& node : nodes) {
    for (const RankGroup& group : node.groups) {
      for (const uint32_t rank : group.ranks) {
        if (rank < count) is_seen[rank] = true;
      }
    }
  }
  std::vector<uint32_t> missing_ranks;
  for (uint32_t rank = 0; rank < count; ++rank) {
    if (!is_seen[rank]) missing_ranks.push_back(rank);
  }
  return missing_ranks;
}

/// Appends the threads of `other` after those of the outlier rank.
void append_rank_threads(Diagnosis& diagnosis, const Diagnosis& other) {
  diagnosis.threads.insert(diagnosis.threads.end(), other.threads.begin(), other.threads.end());
  for (const IdleThreads& idle : other.idle_threads) {
    auto existing = std::ranges::find(diagnosis.idle_threads, idle.role, &IdleThreads::role);
    if (existing == diagnosis.idle_threads.end())
      existing = diagnosis.idle_threads.insert(existing, {idle.role});
    existing->threads.insert(existing->threads.end(), idle.threads.begin(), idle.threads.end());
  }
  if (other.has_tag(HangTag::holds_gpu) && !diagnosis.has_tag(HangTag::holds_gpu))
    diagnosis.tags.push_back(HangTag::holds_gpu);
}

std::vector<RankGroup> merge_rank_groups(const std::vector<NodeSummary>& nodes) {
  std::vector<RankGroup> groups;
  std::map<std::string, size_t> group_indexes;
  size_t total_rank_count = 0;
  for (const NodeSummary& node : nodes) {
    for (const RankGroup& node_group : node.groups) {
      std::string coarse_key =
          get_enum_name(node_group.state) + node_group.collective + (node_group.ranks.empty() ? "?" : "");
      std::string exact_key = coarse_key + node_group.signature;
      for (const CallPathFrame& path_frame : node_group.path)
        exact_key.append("\n").append(path_frame.function);
      const bool has_capacity =
          group_indexes.size() < max_call_path_count || group_indexes.contains(exact_key);
      const auto [entry, is_new] =
          group_indexes.try_emplace(has_capacity ? exact_key : coarse_key, groups.size());
      if (is_new) groups.push_back(node_group), groups.back().node = node.name;
      std::vector<uint32_t>& members = groups[entry->second].ranks;
      if (!is_new) members.insert(members.end(), node_group.ranks.begin(), node_group.ranks.end());
      if (is_new && !has_capacity) groups.back().path.clear();
      total_rank_count += node_group.ranks.size();
    }
  }
  const auto is_waiting = [](const RankGroup& node_group) {
    return node_group.state >= RankState::communicating;
  };
  const bool is_any_waiting = std::ranges::any_of(groups, is_waiting);
  const bool are_all_waiting = std::ranges::all_of(groups, is_waiting);
  for (RankGroup& group : groups) {
    std::ranges::sort(group.ranks);
    group.ranks.erase(std::unique(group.ranks.begin(), group.ranks.end()), group.ranks.end());
    // Ranks that wait in a collective on the GPU appear stuck, so only the group size distinguishes them.
    group.is_outlier = group.state == RankState::held ||
                       (is_any_waiting && !are_all_waiting
                            ? !is_waiting(group)
                            : groups.size() > 1 && 2 * group.ranks.size() <= total_rank_count);
  }
  std::ranges::stable_sort(groups, {}, [&](const RankGroup& node_group) {
    const bool is_majority = 2 * node_group.ranks.size() > total_rank_count &&
                             node_group.state > RankState::held && node_group.state != RankState::moving;
    // A wait for the GPU can also be for a hung kernel, so it precedes a wait in a named call.
    return std::tuple(is_waiting(node_group), is_waiting(node_group) && !node_group.collective.empty(),
                      is_majority && node_group.state != RankState::communicating, node_group.state,
                      node_group.ranks.size());
  });
  return groups;
}

/// Makes `rank` the first group. A rank that works or is held keeps that position, so that the watchdog does
/// not terminate a job that may still continue.
void move_rank_to_front(std::vector<RankGroup>& groups, uint32_t rank,
                        const std::vector<NodeSummary>& nodes) {
  const auto has_rank = [&](const auto& item) { return std::ranges::binary_search(item.ranks, rank); };
  const auto group = std::ranges::find_if(groups, has_rank);
  if (group == groups.end()) return;
  const RankState first_state = groups.front().state;
  const bool is_first_kept = first_state <= RankState::held || first_state == RankState::moving ||
                             first_state == RankState::communicating;
  if (is_first_kept && group->state != first_state) return;
  if (group == groups.begin() && group->ranks.front() == rank && first_state < RankState::communicating)
    return;
  RankGroup root_cause = *group;
  root_cause.ranks = {rank};
  root_cause.is_outlier = true;
  if (const auto node = std::ranges::find_if(nodes, has_rank); node != nodes.end())
    root_cause.node = node->name;
  std::erase(group->ranks, rank);
  if (group->ranks.empty()) groups.erase(group);
  groups.insert(groups.begin(), std::move(root_cause));
}

/// Serializing launches can itself deadlock NCCL, and does not show which rank is late.
void adapt_advice_to_nccl(Diagnosis& diagnosis) {
  for (KnownHang& known_hang : diagnosis.known_hangs) {
    if (known_hang.next_steps.find("CUDA_LAUNCH_BLOCKING") != std::string::npos ||
        known_hang.next_steps.find("AMD_SERIALIZE_KERNEL") != std::string::npos)
      known_hang.next_steps =
          "The kernel may be a collective. Rerun with NCCL_DEBUG=INFO, and check the kernel log of each "
          "node.";
  }
}

}  // namespace

JobRanks compare_ranks(const std::vector<NodeSummary>& nodes) {
  JobRanks job{merge_rank_groups(nodes)};
  job.path = walk_rank_waits(nodes, job.groups);
  if (job.path.root_cause_rank) move_rank_to_front(job.groups, *job.path.root_cause_rank, nodes);
  return job;
}

bool has_waiting_ranks(const Diagnosis& diagnosis) {
  return std::ranges::count(diagnosis.ranks, RankState::waiting, &RankGroup::state) != 0;
}

bool is_parallel_job(const Snapshot& snapshot) {
  const auto& processes = snapshot.get_processes();
  const auto first =
      std::ranges::find_if(processes, [](const Process& process) { return process.rank.has_value(); });
  return !snapshot.crash &&
         (!snapshot.nodes.empty() || std::any_of(first, processes.end(), [&](const Process& process) {
           return process.rank && (process.rank != first->rank || process.rank_count > 1U);
         }));
}

Diagnosis diagnose_ranks(const Snapshot& snapshot, const Rules& rules) {
  std::map<Rank, Snapshot> rank_snapshots = split_snapshot_by_rank(snapshot);
  std::map<Rank, Diagnosis> diagnoses;
  std::vector<NodeSummary> local_nodes(1);
  for (auto& [rank, rank_snapshot] : rank_snapshots) {
    auto rank_diagnosis = diagnose_rank(rank_snapshot, rank, rules);
    if (!rank_diagnosis) continue;
    local_nodes[0].groups.push_back(std::move(rank_diagnosis->first));
    diagnoses[rank] = std::move(rank_diagnosis->second);
  }
  for (const Process& process : snapshot.get_processes())
    local_nodes[0].rank_count = std::max(local_nodes[0].rank_count, process.rank_count);
  local_nodes[0].rank_operations = snapshot.rank_operations;
  const std::vector<NodeSummary>& nodes = snapshot.nodes.empty() ? local_nodes : snapshot.nodes;
  auto [groups, path] = compare_ranks(nodes);
  if (rank_snapshots.empty()) return diagnose_threads(snapshot, rules);

  auto outlier = rank_snapshots.begin();
  for (auto rank_entry = rank_snapshots.begin(); !groups.empty() && rank_entry != rank_snapshots.end();
       ++rank_entry) {
    if (std::ranges::count(rank_entry->second.get_processes(), groups.front().location.pid, &Process::pid) !=
        0)
      outlier = rank_entry;
  }
  const bool is_root_cause_first = !groups.empty() && path.root_cause_rank &&
                                   std::ranges::binary_search(groups.front().ranks, *path.root_cause_rank) &&
                                   diagnoses.contains(path.root_cause_rank);
  if (is_root_cause_first) {
    outlier = rank_snapshots.find(path.root_cause_rank);
    groups.front().location = diagnoses[outlier->first].root_cause_threads.front();
  }
  Snapshot& rank_snapshot = outlier->second;
  const bool is_awaited_while_polling = rank_snapshot.declared_hung && is_root_cause_first;
  rank_snapshot.declared_hung = snapshot.declared_hung || is_awaited_while_polling;
  rank_snapshot.kernel_log = snapshot.kernel_log;
  const bool has_selected_thread =
      diagnoses.contains(outlier->first) && !diagnoses[outlier->first].is_working();
  Diagnosis diagnosis = diagnose_threads(
      rank_snapshot, rules,
      has_selected_thread ? std::optional(diagnoses[outlier->first].root_cause_threads.front().tid)
                          : std::nullopt);
  for (const auto& [rank, other] : diagnoses) {
    if (rank != outlier->first) append_rank_threads(diagnosis, other);
  }
  IdleThreads worker_threads{"DataLoader worker"};
  for (const Process* worker : list_idle_workers(snapshot)) {
    for (const Thread& thread : worker->threads) worker_threads.threads.push_back(thread.tid);
  }
  if (!worker_threads.threads.empty()) diagnosis.idle_threads.push_back(std::move(worker_threads));
  if (std::ranges::any_of(snapshot.get_processes(), find_nccl_module)) adapt_advice_to_nccl(diagnosis);
  if (is_root_cause_first && !diagnosis.is_working()) {
    if (path.is_deadlock) diagnosis.kind = HangKind::deadlock;
    // A rank that itself waits for its peers has no further cause among its threads.
    if (groups.front().state == RankState::waiting && !groups.front().collective.empty()) {
      diagnosis.wait_for.clear();
      diagnosis.candidates.clear();
    }
    diagnosis.wait_for.insert(diagnosis.wait_for.begin(), path.edges.begin(), path.edges.end());
  }
  diagnosis.collectives = std::move(path.collectives);
  diagnosis.unobserved_ranks = find_missing_ranks(nodes);
  diagnosis.ranks = std::move(groups);
  return diagnosis;
}

}  // namespace hangtrap::analysis
