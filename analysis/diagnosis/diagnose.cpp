#include "analysis/diagnosis/diagnose.hpp"

#include "analysis/diagnosis/fault_attribution.hpp"
#include "analysis/diagnosis/hang_tags.hpp"
#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "analysis/diagnosis/rank_diagnosis.hpp"
#include "analysis/diagnosis/signature.hpp"
#include "analysis/diagnosis/thread_location.hpp"
#include "analysis/diagnosis/wait_graph/deadlock_proof.hpp"
#include "analysis/diagnosis/wait_graph/wait_edges.hpp"
#include "analysis/failures/failure_scanner.hpp"
#include "analysis/kernel_log.hpp"
#include "evidence/gpu_names.hpp"

namespace hangtrap::analysis {
namespace {

HangKind classify_hang(const RootCauseCandidate& candidate) {
  const auto& call = candidate.get_thread().call;
  if (candidate.activity == ThreadActivity::uninterruptible) return HangKind::uninterruptible;
  if (candidate.activity == ThreadActivity::spinning) return HangKind::spin;
  if (candidate.activity == ThreadActivity::stopped) return HangKind::blocked;
  if (call && (call->name == "ioctl" || is_gpu_device(call->target))) return HangKind::driver_wait;
  return call || !candidate.get_stack().empty() ? HangKind::blocked : HangKind::unknown;
}

bool has_written_output(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.get_processes(), [&](const Process& before) {
    const auto& later = snapshot.samples.back().processes;
    const auto after = std::ranges::find(later, before.pid, &Process::pid);
    return after != later.end() && after->bytes_written > before.bytes_written;
  });
}

/// Extends a wait for the GPU to the queue that blocks it. One synchronization call can wait for any kernel,
/// so the kernel is part of the signature, unless only a core names it: the first hang of a campaign has
/// none.
void link_stuck_queue(Diagnosis& diagnosis, bool is_from_core) {
  if (diagnosis.wait_for.empty() || diagnosis.wait_for.back().to) return;
  if (!waits_for_stuck_queue(diagnosis)) {
    if (!is_from_core || !waits_for_incomplete_queue(diagnosis)) return;
    diagnosis.wait_for.back().is_inferred = true;
  }
  const GpuQueue& queue = diagnosis.queues.front();
  diagnosis.wait_for.back().on = WaitKind::gpu;
  diagnosis.wait_for.back().to = {.process = queue.pid, .queue = 0};
  if (queue.source != QueueSource::core && !queue.kernel.empty())
    diagnosis.signature = SystemText(append_kernel_suffix(diagnosis.signature, queue.kernel));
}

/// Diagnoses the threads of one snapshot, regardless of ranks.
class ThreadDiagnoser {
 public:
  ThreadDiagnoser(const Snapshot& snapshot, const Rules& rules)
      : snapshot_(snapshot),
        rules_(rules),
        histories_(build_thread_histories(snapshot, rules)),
        locks_(snapshot.get_processes()),
        nodes_(rank_candidates(histories_, locks_, rules)),
        graph_(nodes_, locks_) {}

  Diagnosis diagnose(std::optional<pid_t> root_cause_tid) && {
    diagnosis_.kernel_events = list_kernel_events(snapshot_.kernel_log);
    if (snapshot_.crash) {
      diagnose_crash();
    } else if (!nodes_.empty()) {
      diagnose_hang(root_cause_tid);
    } else {
      describe_path({}, "");
    }
    return std::move(diagnosis_);
  }

 private:
  void diagnose_crash() {
    for (RootCauseCandidate& node : nodes_) node.activity = ThreadActivity::waiting;
    const std::optional<NodeIndex> crashed = graph_.find_node(snapshot_.crash->tid);
    describe_path(crashed ? WaitPath{{*crashed}} : WaitPath{}, snapshot_.crash->signal);
  }

  void diagnose_hang(std::optional<pid_t> root_cause_tid) {
    std::vector<pid_t> cycle = find_persistent_cycle(histories_, locks_);
    diagnosis_.is_proven = !cycle.empty() && locks_.is_proven_deadlock();
    const std::optional<pid_t> relocking_tid =
        cycle.size() == 1 ? std::optional(cycle.front()) : std::nullopt;
    if (relocking_tid) cycle.clear();
    WaitPath path = walk_wait_graph(graph_, cycle);
    if (const auto node = root_cause_tid ? graph_.find_node(*root_cause_tid) : std::nullopt;
        node && cycle.empty() && std::ranges::count(path.get_root_causes(), *node) == 0)
      path = {{*node}};
    if (cycle.empty()) diagnosis_.dead_child = cut_path_at_dead_child(graph_, snapshot_, path);

    // One sample cannot show that a thread makes progress.
    const bool is_from_core = !snapshot_.source_cores.empty();
    if (const auto working =
            snapshot_.declared_hung || is_from_core ? std::nullopt : find_working_thread(path))
      return describe_working_thread(*working);
    // A timeout has expired, so computation does not count as progress.
    const bool is_computing = nodes_[path.nodes.back()].activity == ThreadActivity::computing;
    for (RootCauseCandidate& node : nodes_) {
      if (node.activity == ThreadActivity::computing) node.activity = ThreadActivity::spinning;
    }
    const RootCauseCandidate& last = nodes_[path.nodes.back()];
    const bool is_relock = relocking_tid == last.get_thread().tid;
    diagnosis_.is_proven = diagnosis_.is_proven && (is_relock || !cycle.empty());
    diagnosis_.kind = is_relock || !cycle.empty() ? HangKind::deadlock : classify_hang(last);
    if (is_from_core && is_computing) diagnosis_.kind = HangKind::unknown;
    if (is_in_event_loop(last) && !diagnosis_.dead_child)
      tasks_ = find_task_path(last.get_process(), last.get_thread().tid, rules_);
    describe_path(path, diagnosis_.dead_child ? "child " + diagnosis_.dead_child->signal : "");
    if (is_computing && !is_from_core) diagnosis_.tags.push_back(HangTag::computing);
    describe_waits(path);
    match_known_hangs(path);
  }

  /// Returns a thread that makes progress on which the end of `path` may depend.
  std::optional<NodeIndex> find_working_thread(const WaitPath& path) const {
    const auto find_first = [&](const std::vector<NodeIndex>& nodes, auto predicate) {
      const auto found = std::ranges::find_if(nodes, [&](NodeIndex node) {
        return nodes_[node].idle_rule == nullptr && predicate(nodes_[node]);
      });
      return found != nodes.end() ? std::optional(*found) : std::nullopt;
    };
    const auto is_computing = [](const RootCauseCandidate& node) {
      return node.activity == ThreadActivity::computing && node.idle_rule == nullptr;
    };
    // A cycle cannot end, but a run that does not need its threads can.
    if (diagnosis_.is_proven) return find_first(graph_.get_roots(), is_computing);
    const RootCauseCandidate& last = nodes_[path.nodes.back()];
    if (is_computing(last)) return path.nodes.back();
    if (locks_.has_lost_owner(last.get_thread().tid) &&
        !last.get_thread().call.value_or(BlockingCall{}).has_timeout)
      return find_first(graph_.get_roots(), is_computing);
    if (const auto computing = std::ranges::find_if(nodes_, is_computing); computing != nodes_.end())
      return static_cast<NodeIndex>(computing - nodes_.begin());
    if (last.activity == ThreadActivity::uninterruptible || last.activity == ThreadActivity::stopped)
      return std::nullopt;
    if (last.activity == ThreadActivity::moving && last.idle_rule == nullptr) return path.nodes.back();
    if (graph_.get_wait(path.nodes.back()).on == WaitKind::gpu &&
        waits_for_advancing_queue(snapshot_, last.get_process().pid, last.get_thread().tid))
      return path.nodes.back();

    // Helper threads also wake in a hung program, so only the threads of the path count.
    const bool is_stuck = last.activity == ThreadActivity::spinning ||
                          classify_hang(last) == HangKind::driver_wait ||
                          find_called_layer(last.get_stack()) == CodeLayer::gpu;
    // If a watchdog was reading the output, it has already classified that output as no progress.
    const bool writes_output = !snapshot_.no_progress_duration && has_written_output(snapshot_);
    if (is_stuck && !(writes_output && last.activity != ThreadActivity::waiting)) return std::nullopt;
    return find_first(path.nodes, [&](const RootCauseCandidate& node) {
      const bool has_background_activity =
          node.activity == ThreadActivity::polling || node.activity == ThreadActivity::spinning;
      return node.activity == ThreadActivity::moving || (writes_output && has_background_activity);
    });
  }

  void describe_working_thread(NodeIndex node) {
    const HangTag tag =
        nodes_[node].activity == ThreadActivity::computing ? HangTag::computing : HangTag::moving;
    diagnosis_ = {.kernel_events = std::move(diagnosis_.kernel_events)};
    describe_path({{node}}, "");
    diagnosis_.tags.push_back(tag);
    diagnosis_.signature =
        SystemText(compute_stack_signature(get_enum_name(tag) + get_enum_name(diagnosis_.kind), {}));
    diagnosis_.runtime_signature.clear();
  }

  /// Sets the tags, the thread lists and the signatures. `path` can be empty.
  void describe_path(const WaitPath& path, const std::string& signature_prefix) {
    diagnosis_.tags = collect_hang_tags(snapshot_, graph_, locks_, path);
    if (diagnosis_.dead_child) diagnosis_.tags.push_back(HangTag::child_died);
    const std::string kind = signature_prefix + get_enum_name(diagnosis_.kind);
    const bool is_spin = diagnosis_.kind == HangKind::spin;
    std::vector<std::string> stack_keys;
    for (const NodeIndex index : path.get_root_causes()) {
      const RootCauseCandidate& node = nodes_[index];
      const Stack stack = tasks_.empty() ? get_relevant_stack(node) : tasks_.back().stack;
      diagnosis_.root_cause_threads.push_back(get_thread_location(node, stack, locks_));
      stack_keys.push_back(build_stack_key(*node.history, stack, is_spin));
      const std::string runtime_key =
          stack_keys.size() == 1 ? build_runtime_stack_key(*node.history, stack, is_spin) : "";
      if (!runtime_key.empty())
        diagnosis_.runtime_signature = SystemText(compute_runtime_signature(kind, runtime_key));
    }
    if (!tasks_.empty()) diagnosis_.root_cause_threads.back().task = tasks_.back().task->name;
    diagnosis_.signature = SystemText(compute_stack_signature(kind, std::move(stack_keys)));
    list_threads(path);
  }

  void list_threads(const WaitPath& path) {
    std::vector<NodeIndex> first_nodes = path.get_root_causes();
    std::copy(path.nodes.rbegin() + std::ssize(first_nodes), path.nodes.rend(),
              std::back_inserter(first_nodes));
    std::vector<bool> is_listed(nodes_.size());
    for (const NodeIndex node : first_nodes) {
      diagnosis_.threads.push_back(nodes_[node].get_thread().tid);
      is_listed[node] = true;
    }
    for (NodeIndex index = 0; index < nodes_.size(); ++index) {
      const IdleRule* rule = nodes_[index].idle_rule;
      if (is_listed[index]) continue;
      auto& groups = diagnosis_.idle_threads;
      auto group = std::ranges::find_if(
          groups, [&](auto& idle) { return rule != nullptr && idle.role == rule->role; });
      if (rule != nullptr && group == groups.end()) group = groups.insert(group, {rule->role});
      (rule != nullptr ? group->threads : diagnosis_.threads).push_back(nodes_[index].get_thread().tid);
    }
  }

  void describe_waits(const WaitPath& path) {
    diagnosis_.wait_for = list_wait_edges(graph_, path, tasks_);
    if (diagnosis_.dead_child) {
      diagnosis_.wait_for.back().to = {.process = diagnosis_.dead_child->pid};
      diagnosis_.wait_for.back().is_inferred = true;
      return;
    }
    for (const NodeIndex node : list_possible_targets(graph_, path))
      diagnosis_.candidates.push_back(
          get_thread_location(nodes_[node], get_relevant_stack(nodes_[node]), locks_));
  }

  void match_known_hangs(const WaitPath& path) {
    for (const KnownHangRule& rule : rules_.known_hangs) {
      // Rules with one name are alternative conditions for one hang.
      if (std::ranges::count(diagnosis_.known_hangs, rule.text.name, &KnownHang::name) != 0) continue;
      if ((!rule.kind || rule.kind == diagnosis_.kind) && (!rule.tag || diagnosis_.has_tag(*rule.tag)) &&
          std::ranges::any_of(path.get_root_causes(),
                              [&](NodeIndex node) { return nodes_[node].history->matches(rule.match); }))
        diagnosis_.known_hangs.push_back(rule.text);
    }
  }

  const Snapshot& snapshot_;
  const Rules& rules_;
  const std::vector<ThreadHistory> histories_;
  const LockGraph locks_;
  std::vector<RootCauseCandidate> nodes_;
  const WaitGraph graph_;
  /// The asyncio tasks that the root-cause thread waits for.
  std::vector<ClassifiedTask> tasks_;
  Diagnosis diagnosis_;
};

}  // namespace

Diagnosis diagnose_snapshot(const Snapshot& snapshot, const Rules& rules) {
  Diagnosis diagnosis =
      is_parallel_job(snapshot) ? diagnose_ranks(snapshot, rules) : diagnose_threads(snapshot, rules);
  // The signature does not change, since one more thread, such as a logger, prevents this proof.
  if (!snapshot.crash && !diagnosis.is_working() && are_all_threads_deadlocked(snapshot)) {
    diagnosis.kind = HangKind::deadlock;
    diagnosis.is_proven = true;
  }
  diagnosis.queues = select_queues(snapshot, diagnosis);
  link_stuck_queue(diagnosis, !snapshot.source_cores.empty());
  // The rules for a wait on the GPU advise how to find the kernel.
  if (!diagnosis.queues.empty() && !diagnosis.queues.front().warps.empty()) diagnosis.known_hangs.clear();
  diagnosis.test = find_diagnosed_test(snapshot, diagnosis);
  diagnosis.attribution = attribute_fault(snapshot, diagnosis);
  return diagnosis;
}

Diagnosis diagnose_threads(const Snapshot& snapshot, const Rules& rules,
                           std::optional<pid_t> root_cause_tid) {
  return ThreadDiagnoser(snapshot, rules).diagnose(root_cause_tid);
}

}  // namespace hangtrap::analysis
