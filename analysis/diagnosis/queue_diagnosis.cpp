#include "analysis/diagnosis/queue_diagnosis.hpp"

#include "analysis/redaction/public_code.hpp"
#include "evidence/gpu_names.hpp"

namespace hangtrap::analysis {
namespace {

bool is_awaited_by(const GpuQueue& queue, pid_t tid) {
  return std::ranges::count(queue.waiting_threads, tid) != 0;
}

/// Moves the warps of each queue from a core to the only other queue that runs its kernel, if there is one.
void merge_core_queues(std::vector<GpuQueue>& queues) {
  for (auto core = queues.begin(); core != queues.end();) {
    const auto runs_same_kernel = [&](const GpuQueue& queue) {
      return core->source == QueueSource::core && queue.source != QueueSource::core &&
             queue.pid == core->pid && queue.warps.empty() && !queue.kernel.empty() &&
             queue.kernel == core->kernel && (!queue.device || !core->device || queue.device == core->device);
    };
    if (std::ranges::count_if(queues, runs_same_kernel) != 1) {
      ++core;
      continue;
    }
    std::ranges::find_if(queues, runs_same_kernel)->warps = std::move(core->warps);
    core = queues.erase(core);
  }
}

/// Returns the index of a queue that the first of `queues` waits for, at or after `start`. Since `queues` is
/// sorted by relevance, that is a stuck one if there is any.
std::optional<size_t> find_awaited_queue(const std::vector<GpuQueue>& queues, size_t start) {
  const GpuQueue& waiter = queues.front();
  const QueueCommand* command = find_oldest_incomplete_command(waiter);
  if (command == nullptr || find_unset_user_event(waiter) != nullptr) return std::nullopt;
  for (size_t index = start; index < queues.size(); ++index) {
    const GpuQueue& queue = queues[index];
    if (queue.pid == waiter.pid && queue.api == waiter.api && queue.source == waiter.source &&
        std::ranges::count(command->awaited_events, std::optional(queue.id), &AwaitedEvent::queue_id) != 0)
      return index;
  }
  return std::nullopt;
}

}  // namespace

const QueueCommand* find_oldest_incomplete_command(const GpuQueue& queue) {
  const auto found = std::ranges::find_if(
      queue.commands, [](const QueueCommand& command) { return command.state != CommandState::completed; });
  return found != queue.commands.end() ? &*found : nullptr;
}

const AwaitedEvent* find_unset_user_event(const GpuQueue& queue) {
  const QueueCommand* command = find_oldest_incomplete_command(queue);
  if (command == nullptr) return nullptr;
  const auto found = std::ranges::find_if(command->awaited_events, &AwaitedEvent::is_unset_user_event);
  return found != command->awaited_events.end() ? &*found : nullptr;
}

const WarpGroup* find_faulting_warps(const GpuQueue& queue) {
  const auto found =
      std::ranges::find_if(queue.warps, [](const WarpGroup& warps) { return !warps.exception.empty(); });
  return found != queue.warps.end() ? &*found : nullptr;
}

bool has_incomplete_commands(const GpuQueue& queue) {
  if (!queue.warps.empty() || find_oldest_incomplete_command(queue) != nullptr) return true;
  return queue.submitted && queue.completed ? *queue.completed < *queue.submitted : !queue.command.empty();
}

bool is_queue_stuck(const GpuQueue& queue) {
  // Without a comparison, a queue that was read from memory may have received its command just before.
  return has_incomplete_commands(queue) && !queue.is_advancing.value_or(queue.source == QueueSource::memory);
}

std::vector<GpuQueue> select_queues(const std::vector<GpuQueue>& queues, pid_t pid, pid_t tid) {
  std::vector<GpuQueue> selected;
  std::ranges::copy_if(queues, std::back_inserter(selected), has_incomplete_commands);
  merge_core_queues(selected);
  std::ranges::stable_sort(selected, std::greater(), [&](const GpuQueue& queue) {
    const QueueCommand* command = find_oldest_incomplete_command(queue);
    return std::tuple(find_faulting_warps(queue) != nullptr, queue.pid == pid, is_awaited_by(queue, tid),
                      is_queue_stuck(queue), !queue.waiting_threads.empty(), !queue.warps.empty(),
                      command == nullptr || command->state != CommandState::blocked, queue.duration);
  });
  // The chain so far is the first `length` queues, so a cycle of queues ends the search.
  for (size_t length = 1; length < selected.size(); ++length) {
    const auto index = find_awaited_queue(selected, length);
    if (!index) break;
    const auto awaited = selected.begin() + static_cast<ptrdiff_t>(*index);
    std::rotate(selected.begin(), awaited, awaited + 1);
  }
  return selected;
}

std::vector<GpuQueue> select_queues(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  if (diagnosis.root_cause_threads.empty()) return select_queues(snapshot.queues, 0, 0);
  const ThreadLocation& root_cause = diagnosis.root_cause_threads.front();
  return select_queues(snapshot.queues, root_cause.pid, root_cause.tid);
}

void extend_queue_durations(const Snapshot& earlier, Snapshot& snapshot) {
  const auto get_end_time = [](const Snapshot& captured) {
    return captured.capture_time + captured.samples.back().time_offset;
  };
  for (GpuQueue& queue : snapshot.queues) {
    if (queue.source != QueueSource::memory || !queue.duration) continue;
    const auto same = std::ranges::find_if(earlier.queues, [&](const GpuQueue& other) {
      return other.source == queue.source && other.pid == queue.pid && other.id == queue.id &&
             other.completed == queue.completed && other.duration;
    });
    if (same != earlier.queues.end())
      queue.duration =
          std::max(*queue.duration, *same->duration + (get_end_time(snapshot) - get_end_time(earlier)));
  }
}

bool waits_for_advancing_queue(const Snapshot& snapshot, pid_t pid, pid_t tid) {
  const auto is_advancing = [&](const GpuQueue& queue) {
    return queue.pid == pid && queue.is_advancing.value_or(false);
  };
  const auto blocks_thread = [&](const GpuQueue& queue) {
    return is_awaited_by(queue, tid) && is_queue_stuck(queue);
  };
  return std::ranges::any_of(snapshot.queues, is_advancing) &&
         std::ranges::none_of(snapshot.queues, blocks_thread);
}

bool waits_for_incomplete_queue(const Diagnosis& diagnosis) {
  if (diagnosis.root_cause_threads.empty() || diagnosis.queues.empty() ||
      diagnosis.kind == HangKind::unknown || diagnosis.kind == HangKind::deadlock ||
      diagnosis.has_tag(HangTag::stopped))
    return false;
  const ThreadLocation& thread = diagnosis.root_cause_threads.front();
  const GpuQueue& queue = diagnosis.queues.front();
  if (queue.pid != thread.pid || !has_incomplete_commands(queue)) return false;
  const auto is_awaited = [&](const GpuQueue& other) { return is_awaited_by(other, thread.tid); };
  if (std::ranges::any_of(diagnosis.queues, is_awaited)) return true;
  // If the thread is in an unrelated call, the program may set the event when that call returns.
  return find_unset_user_event(queue) == nullptr &&
         (is_gpu_api(thread.api) || is_gpu_library(thread.module) ||
          (thread.call && is_gpu_device(thread.call->target)));
}

bool waits_for_stuck_queue(const Diagnosis& diagnosis) {
  // For a core file, which cannot show that a queue is stuck, the path has an inferred edge to the queue.
  const bool is_linked =
      !diagnosis.wait_for.empty() && diagnosis.wait_for.back().to.value_or(WaitNode{}).queue;
  return waits_for_incomplete_queue(diagnosis) && (is_linked || is_queue_stuck(diagnosis.queues.front()));
}

bool waits_for_unset_user_event(const Diagnosis& diagnosis) {
  return waits_for_stuck_queue(diagnosis) && find_unset_user_event(diagnosis.queues.front()) != nullptr;
}

}  // namespace hangtrap::analysis
