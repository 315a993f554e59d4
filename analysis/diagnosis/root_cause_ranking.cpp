#include "analysis/diagnosis/root_cause_ranking.hpp"

#include <set>

#include "analysis/diagnosis/healthy_stacks.hpp"
#include "os/text_fields.hpp"

namespace hangtrap::analysis {
namespace {

enum CandidateWeight : int {
  weight_idle = 0,
  weight_dependent_wait = 5,
  weight_timed_wait = 26,
  weight_peer_wait = 28,
  weight_event_wait = 30,
  weight_futex_wait = 40,
  weight_file_wait = 50,
  weight_loader_or_exit = 60,
  weight_gpu_api = 70,
  weight_driver_call = 80,
  weight_orphaned_lock = 85,
  weight_spinning = 90,
  weight_stopped = 95,
  weight_uninterruptible = 100,
};
constexpr int main_thread_bonus = 3;
constexpr int pool_outlier_bonus = 8;
constexpr int secondary_role_penalty = -16;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

bool has_function(const Stack& stack, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(stack, [&](const ClassifiedFrame& stack_frame) {
    return is_one_of(stack_frame.frame->function, names);
  });
}

/// Returns the outermost function of the program, which the workers of a thread pool have in common.
std::optional<Address> find_thread_entry(const ThreadHistory& history) {
  const auto outermost = std::find_if(history.get_stack().rbegin(), history.get_stack().rend(),
                                      [](auto& item) { return item.layer == CodeLayer::program; });
  return outermost != history.get_stack().rend() && !history.is_main() ? outermost->frame->function_offset
                                                                       : std::nullopt;
}

int get_syscall_weight(const ThreadHistory& history, ThreadActivity activity) {
  const BlockingCall call = history.get_thread().call.value_or(BlockingCall{});
  if (is_one_of(call.name, {"wait4", "waitid", "vfork", "clone", "clone3"})) return weight_dependent_wait;
  if (call.has_timeout || activity != ThreadActivity::waiting) return weight_timed_wait;
  if (call.name == "futex") return weight_futex_wait;
  const bool is_event_wait = call.name.starts_with("epoll") || call.name.starts_with("accept") ||
                             call.name.starts_with("rt_sig") ||
                             is_one_of(call.name, {"poll", "ppoll", "select", "pselect6", "pause"});
  return !is_event_wait ? weight_file_wait : history.is_main() ? weight_event_wait : weight_timed_wait;
}

int get_thread_weight(const ThreadHistory& history, ThreadActivity activity, const LockGraph& locks) {
  const Thread& thread = history.get_thread();
  const auto layer = find_called_layer(history.get_stack());
  const bool is_called_by_program = has_program_frame(history.get_stack());
  if (activity == ThreadActivity::uninterruptible) return weight_uninterruptible;
  if (activity == ThreadActivity::stopped) return weight_stopped;
  if (layer == CodeLayer::parallel && (!thread.lock || thread.lock->kind == WaitKind::unknown))
    return weight_peer_wait;
  if (activity == ThreadActivity::spinning || activity == ThreadActivity::computing) return weight_spinning;
  if (thread.call && thread.call->name == "ioctl")
    return is_called_by_program ? weight_driver_call : weight_gpu_api - 1;
  if (locks.has_lost_owner(thread.tid)) return weight_orphaned_lock;
  if (layer == CodeLayer::gpu && is_called_by_program) return weight_gpu_api;
  const int syscall_weight = get_syscall_weight(history, activity);
  if (syscall_weight == weight_dependent_wait) return syscall_weight;
  if (is_in_loader(history.get_stack()) || is_at_exit(history.get_stack())) return weight_loader_or_exit;
  return is_called_by_program || history.get_stack().empty() ? syscall_weight
                                                             : syscall_weight + secondary_role_penalty;
}

bool is_anomalous(const RootCauseCandidate& candidate) {
  if (candidate.idle_rule != nullptr || candidate.history->is_transient) return false;
  const Stack stable_stack = candidate.history->get_stable_stack();
  const bool is_in_gpu_call =
      has_program_frame(stable_stack) && find_called_layer(stable_stack) == CodeLayer::gpu;
  return is_in_gpu_call || candidate.weight >= weight_stopped || candidate.weight == weight_orphaned_lock ||
         candidate.weight == weight_driver_call || is_in_loader(stable_stack);
}

const IdleRule* find_idle_rule(const ThreadHistory& history, ThreadActivity activity, const Rules& rules) {
  const auto& lock = history.get_thread().lock;
  const bool is_running = activity == ThreadActivity::spinning || history.get_thread().state == "R";
  // A main thread that runs a library's destructor has no frame of the program, like that library's helpers.
  if (activity == ThreadActivity::uninterruptible || activity == ThreadActivity::stopped ||
      (lock && lock->owner != 0) || is_at_exit(history.get_stack()))
    return nullptr;
  const bool is_busy = activity == ThreadActivity::computing ||
                       (is_running && activity != ThreadActivity::polling &&
                        find_called_layer(history.get_stack()) != CodeLayer::parallel);
  const auto rule = std::ranges::find_if(rules.idle, [&](const IdleRule& idle_rule) {
    return (!is_busy || idle_rule.is_busy_waiting) && history.matches(idle_rule.match);
  });
  return rule != rules.idle.end() ? &*rule : nullptr;
}

/// Lowers the weight of an ordinary wait in a pool of threads with equal stacks, and raises that of the
/// pool's other threads.
void mark_thread_pools(std::vector<RootCauseCandidate>& candidates) {
  std::set<Address> pool_entries;
  std::map<size_t, int> stack_counts;
  const auto hash_candidate = [](const RootCauseCandidate& candidate) {
    return hash_stack(candidate.get_process(), candidate.get_thread());
  };
  for (const RootCauseCandidate& candidate : candidates) {
    if (candidate.idle_rule != nullptr || candidate.history->is_transient) continue;
    const auto entry = find_thread_entry(*candidate.history);
    if (++stack_counts[hash_candidate(candidate)] > 1 && entry &&
        candidate.activity != ThreadActivity::spinning)
      pool_entries.insert(*entry);
  }
  for (RootCauseCandidate& candidate : candidates) {
    if (candidate.idle_rule != nullptr) continue;
    const auto entry = find_thread_entry(*candidate.history);
    candidate.is_in_pool = stack_counts[hash_candidate(candidate)] > 1;
    candidate.is_pool_outlier = !candidate.is_in_pool && entry && pool_entries.contains(*entry);
    if (candidate.weight > weight_file_wait) continue;
    if (candidate.is_in_pool) candidate.weight += secondary_role_penalty;
    if (candidate.is_pool_outlier)
      candidate.weight = std::max<int>(candidate.weight, weight_futex_wait) + pool_outlier_bonus;
    if (candidate.history->is_main()) candidate.weight += main_thread_bonus;
  }
}

}  // namespace

bool has_program_frame(const Stack& stack) {
  return find_innermost_program_frame(stack) != stack.end();
}

bool is_in_loader(const Stack& stack) {
  // libstdc++ runs the task of a future under pthread_once.
  const auto is_task = [](const ClassifiedFrame& stack_frame) {
    return stack_frame.frame->function.find("__future_base") != std::string::npos;
  };
  return (has_function(stack, {"pthread_once", "__pthread_once_slow"}) &&
          std::ranges::none_of(stack, is_task)) ||
         (!is_at_exit(stack) && std::ranges::any_of(stack, [](const ClassifiedFrame& stack_frame) {
           return os::get_file_name(stack_frame.module).starts_with("ld-linux") ||
                  os::get_file_name(stack_frame.module).starts_with("ld-2.");
         }));
}

bool is_at_exit(const Stack& stack) {
  // Python joins its non-daemon threads in threading._shutdown.
  return has_function(stack, {"exit", "__run_exit_handlers", "_dl_fini", "Py_FinalizeEx", "_shutdown"});
}

std::vector<RootCauseCandidate> rank_candidates(const std::vector<ThreadHistory>& histories,
                                                const LockGraph& locks, const Rules& rules) {
  std::vector<RootCauseCandidate> candidates;
  for (const ThreadHistory& history : histories) {
    const ThreadActivity activity = classify_activity(history);
    const IdleRule* rule = find_idle_rule(history, activity, rules);
    candidates.push_back({&history, activity, rule,
                          rule != nullptr ? weight_idle : get_thread_weight(history, activity, locks)});
    candidates.back().is_anomalous = is_anomalous(candidates.back());
  }
  mark_thread_pools(candidates);
  std::ranges::stable_sort(candidates, std::greater(), [](const RootCauseCandidate& candidate) {
    return std::tuple(candidate.idle_rule == nullptr, !candidate.history->is_transient, candidate.weight);
  });
  return candidates;
}

}  // namespace hangtrap::analysis
