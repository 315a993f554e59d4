#include "recorder/layers/queue_tracking.hpp"

#include <pthread.h>

#include "recorder/layers/call_sites.hpp"
#include "recorder/layers/handle_map.hpp"

namespace hangtrap::probes {
namespace {

// A CUDA marker costs about 1 us on the host and 2 us on the GPU. One per interval of about 250 us keeps both
// under 1%, and unused intervals accumulate up to a burst. Library kernels may use only half of the burst.
constexpr uint64_t marker_interval_ticks = 1 << 19;
constexpr uint64_t marker_burst_ticks = 512 * marker_interval_ticks;
/// A marker that is not prioritized consumes this multiple of its host time, which limits such markers to
/// 0.5%. The charge is bounded, since a full stream also blocks a marker.
constexpr uint64_t marker_duration_factor = 200;
constexpr uint64_t max_marker_charge_ticks = 8 * marker_interval_ticks;
/// Regardless of the budget, so that progress is visible and a busy queue cannot starve another.
constexpr uint64_t max_marker_gap = 64;
constexpr uint64_t max_marker_gap_ticks = 32 * marker_interval_ticks;
/// A marker occupies one of the roughly 1,020 entries of a CUDA stream, so beyond this many incomplete ones,
/// they are at least `crowded_marker_gap` commands apart.
constexpr uint16_t max_dense_marker_count = 256;
constexpr uint64_t crowded_marker_gap = 8;

std::atomic<QueueTable*> queue_table;
std::atomic<CommandRing*> command_rings[max_queue_count];
/// A direct-mapped cache of slot indexes.
std::atomic<uint16_t> queue_cache[4096];
pthread_mutex_t slot_mutex = PTHREAD_MUTEX_INITIALIZER;
/// The time up to which the marker budget has been spent.
std::atomic<uint64_t> marker_budget_ticks;

size_t get_slot_index(const QueueSlot& queue) {
  return static_cast<size_t>(&queue - queue_table.load()->queues);
}

void raise_to(std::atomic<uint64_t>& counter, uint64_t value) {
  for (uint64_t current = counter; current < value && !counter.compare_exchange_weak(current, value);) {
  }
}

uint64_t refresh_completed_count(QueueSlot& queue) {
  raise_to(queue.completed, queue_table.load()->get_completed_count(get_slot_index(queue)));
  return queue.completed;
}

bool has_identity(const QueueSlot& queue, Api api, uint64_t handle, uint64_t scope) {
  return queue.identity.handle == handle && queue.identity.scope == scope && queue.identity.api == api &&
         is_own_queue(queue);
}

/// Prefers a slot whose content is of no interest. `slot_limit` is the number of slots that may be used.
QueueSlot* claim_slot(QueueTable& table, size_t slot_limit) {
  enum class Candidate { finished, unused, orphaned, closed };
  const uint64_t self = thread_recording_state.process;
  for (const Candidate candidate :
       {Candidate::finished, Candidate::unused, Candidate::orphaned, Candidate::closed}) {
    for (size_t index = 0; index < slot_limit; ++index) {
      QueueSlot& queue = table.queues[index];
      uint64_t owner = queue.process;
      // Another process reuses only the slots of a process that has exited, so slot_mutex is sufficient.
      const bool is_closed = owner == self && !queue.is_open;
      const bool is_match = candidate == Candidate::finished
                                ? is_closed && table.get_completed_count(index) == queue.get_submitted_count()
                            : candidate == Candidate::unused   ? owner == 0
                            : candidate == Candidate::orphaned ? owner != self && has_process_exited(owner)
                                                               : is_closed;
      if (is_match && queue.process.compare_exchange_strong(owner, self)) return &queue;
      if (owner == 0 && candidate == Candidate::finished) break;
    }
  }
  return nullptr;
}

[[gnu::cold, gnu::noinline]] QueueTable* map_queue_table() {
  pthread_mutex_lock(&slot_mutex);
  if (queue_table == nullptr) {
    auto* table =
        static_cast<QueueTable*>(map_trace_region(offsetof(TraceBuffer, queue_table), sizeof(QueueTable)));
    // Any queues with this pid were left by the program that called exec.
    for (size_t index = 0; table != nullptr && index < table->used_slot_count; ++index) {
      QueueSlot& queue = table->queues[index];
      if (queue.process == thread_recording_state.process)
        queue.is_open = false, queue.completed = queue.get_submitted_count();
    }
    queue_table = table;
  }
  pthread_mutex_unlock(&slot_mutex);
  return queue_table;
}

__attribute__((constructor)) void register_queue_fork_handler() {
  pthread_atfork(nullptr, nullptr, [] { slot_mutex = PTHREAD_MUTEX_INITIALIZER; });
}

bool is_position_reached(QueuePosition position) {
  QueueSlot* queue = get_position_queue(position);
  if (queue == nullptr) return false;
  if (queue->completed >= position.count) return true;
  const CommandRecord* command = find_command(*queue, position.count - 1);
  return queue->identity.order == QueueOrder::unordered && command != nullptr && command->is_complete;
}

}  // namespace

QueueTable* get_queue_table() {
  if (get_thread_buffer() == nullptr) return nullptr;
  QueueTable* table = queue_table;
  return table != nullptr ? table : map_queue_table();
}

bool is_own_queue(const QueueSlot& queue) {
  return queue.is_open && queue.process == thread_recording_state.process;
}

QueueSlot* find_queue(Api api, uint64_t handle, uint64_t scope) {
  QueueTable& table = *queue_table;
  std::atomic<uint16_t>& cached_index = queue_cache[(mix_key(handle, scope) >> 40) % std::size(queue_cache)];
  if (QueueSlot& queue = table.queues[cached_index]; has_identity(queue, api, handle, scope)) return &queue;
  for (size_t index = 0; index < table.used_slot_count; ++index) {
    if (!has_identity(table.queues[index], api, handle, scope)) continue;
    cached_index = static_cast<uint16_t>(index);
    return &table.queues[index];
  }
  return nullptr;
}

QueueSlot* open_queue(const QueueIdentity& identity) {
  QueueTable& table = *queue_table;
  pthread_mutex_lock(&slot_mutex);
  QueueSlot* queue = find_queue(identity.api, identity.handle, identity.scope);
  const size_t slot_limit =
      identity.order == QueueOrder::command_list ? max_queue_count / 2 : max_queue_count;
  if (queue == nullptr && (queue = claim_slot(table, slot_limit)) != nullptr) {
    const size_t index = get_slot_index(*queue);
    const uint64_t first_index = queue->get_submitted_count();
    map_region_once(command_rings[index], offsetof(TraceBuffer, command_rings) + index * sizeof(CommandRing),
                    sizeof(CommandRing));
    queue->is_open = false;
    queue->submission_state = first_index * QueueSlot::one_command;
    queue->completed = queue->last_marker_count = queue->first_index = first_index;
    queue->flushed = identity.api == Api::opencl ? first_index : UINT64_MAX;
    table.markers[index] = static_cast<uint32_t>(first_index);
    queue->id = ++table.last_queue_id;
    queue->identity = identity;
    queue->reference_count = 1;
    raise_to(table.used_slot_count, index + 1);
    queue->is_open = true;
  }
  if (queue == nullptr) table.has_unrecorded_queues = true;
  pthread_mutex_unlock(&slot_mutex);
  return queue;
}

CommandRecord* find_command(QueueSlot& queue, uint64_t index) {
  CommandRing* ring = command_rings[get_slot_index(queue)];
  CommandRecord* command = ring != nullptr ? &ring->commands[index % command_ring_length] : nullptr;
  return command != nullptr && command->index == index && command->kind != QueueEffect::none ? command
                                                                                             : nullptr;
}

Submission begin_submission(QueueSlot& queue, const CommandRecord& command) {
  const uint64_t state = queue.submission_state.fetch_add(QueueSlot::one_command + 1);
  const Submission submission{&queue, state / QueueSlot::one_command, state % QueueSlot::one_command == 0};
  queue.last_submit_ticks = command.submit_ticks != 0 ? command.submit_ticks : read_ticks();
  CommandRing* ring = command_rings[get_slot_index(queue)];
  if (ring != nullptr && submission.index - queue.completed < command_ring_length) {
    CommandRecord& record = ring->commands[submission.index % command_ring_length];
    record = command;
    record.submit_ticks = queue.last_submit_ticks;
    record.tid = thread_recording_state.thread_buffer->owner.tid;
    record.marker_count = queue.marker_count;
    record.is_concurrent = !submission.is_exclusive;
    std::atomic_ref(record.index).store(submission.index, std::memory_order_release);
    const auto* next_record = reinterpret_cast<const char*>(&record + 2);
    __builtin_prefetch(next_record, 1), __builtin_prefetch(next_record + 64, 1);
  }
  begin_wait(QueueWait::Kind::submission, make_position(queue, submission.index + 1));
  return submission;
}

void end_submission(const Submission& submission, bool has_succeeded) {
  QueueSlot& queue = *submission.queue;
  end_wait();
  if (!has_succeeded) [[unlikely]] {
    if (CommandRecord* command = find_command(queue, submission.index)) command->is_complete = true;
    uint64_t state = (submission.index + 1) * QueueSlot::one_command + 1;
    if (queue.submission_state.compare_exchange_strong(state, submission.index * QueueSlot::one_command))
      return;
  }
  --queue.submission_state;
}

bool acquire_marker(QueueSlot& queue, uint64_t count, bool is_prioritized, uint64_t now) {
  if (count <= std::max<uint64_t>(queue.last_marker_count, queue.completed)) return false;
  const uint64_t gap = count - queue.last_marker_count;
  const uint64_t spent_until = std::max(marker_budget_ticks.load(), now - std::min(now, marker_burst_ticks));
  const bool fits_budget = spent_until + (is_prioritized ? 0 : marker_burst_ticks / 2) < now;
  if (!fits_budget && count - std::max<uint64_t>(queue.last_marker_count, queue.completed) < max_marker_gap &&
      now - queue.last_marker_ticks < max_marker_gap_ticks)
    return false;
  const CommandRecord* oldest = find_command(queue, refresh_completed_count(queue));
  if (oldest != nullptr && gap < crowded_marker_gap && queue.identity.api != Api::opencl &&
      static_cast<uint16_t>(queue.marker_count - oldest->marker_count) >=
          max_dense_marker_count / (is_prioritized ? 1 : 2))
    return false;
  if (fits_budget) marker_budget_ticks.store(spent_until + marker_interval_ticks, std::memory_order_relaxed);
  queue.last_marker_count = count;
  queue.last_marker_ticks = now;
  return true;
}

void charge_marker_duration(uint64_t duration_ticks, uint64_t now) {
  const uint64_t spent_until = marker_budget_ticks;
  // A marker that exceeded the budget must not consume the half that is reserved for prioritized ones.
  if (spent_until + marker_burst_ticks / 2 >= now + marker_interval_ticks) return;
  const uint64_t charge_ticks =
      std::clamp(duration_ticks * marker_duration_factor, marker_interval_ticks, max_marker_charge_ticks);
  marker_budget_ticks.store(spent_until + charge_ticks - marker_interval_ticks, std::memory_order_relaxed);
}

void confirm_marker(QueueSlot& queue, uint64_t count) {
  ++queue.marker_count;
  if (CommandRecord* command = find_command(queue, count - 1)) command->is_tracked = true;
}

QueuePosition make_position(const QueueSlot& queue, uint64_t count) {
  return {count & ((uint64_t{1} << 48) - 1), static_cast<uint16_t>(get_slot_index(queue) + 1)};
}

QueuePosition get_end_position(const QueueSlot& queue) {
  const uint64_t state = queue.submission_state;
  return state % QueueSlot::one_command == 0 ? make_position(queue, state / QueueSlot::one_command)
                                             : QueuePosition{};
}

QueueSlot* get_position_queue(QueuePosition position) {
  return position.queue_number != 0 ? &queue_table.load()->queues[position.queue_number - 1] : nullptr;
}

void complete_position(QueuePosition position) {
  if (QueueSlot* queue = get_position_queue(position)) raise_to(queue->completed, position.count);
}

void complete_command(QueuePosition position) {
  QueueSlot* queue = get_position_queue(position);
  if (queue == nullptr || queue->completed >= position.count) return;
  CommandRecord* command = find_command(*queue, position.count - 1);
  if (queue->identity.order != QueueOrder::unordered ||
      (command != nullptr && command->kind == QueueEffect::fence)) {
    complete_position(position);
  } else if (command == nullptr || !std::atomic_ref(command->is_complete).exchange(true)) {
    ++queue->unordered_completion_count;
  }
  while ((command = find_command(*queue, queue->completed)) != nullptr &&
         command->index < queue->get_submitted_count() && std::atomic_ref(command->is_complete).load())
    raise_to(queue->completed, command->index + 1);
}

EventSlot* find_event(uint64_t event) {
  QueueTable& table = *queue_table;
  const size_t index = table.find_event_index(compute_event_key(thread_recording_state.process, event));
  return index < event_slot_count ? &table.events[index] : nullptr;
}

EventSlot& create_event(uint64_t event) {
  const uint64_t key = compute_event_key(thread_recording_state.process, event);
  const auto get_slot = [&](size_t step) -> EventSlot& {
    return queue_table.load()->events[((key >> 48) + step) % event_slot_count];
  };
  EventSlot* slot = find_event(event);
  for (size_t step = 0; slot == nullptr && step < 2 * event_probe_count; ++step) {
    EventSlot& candidate = get_slot(step % event_probe_count);
    uint64_t old_key = candidate.key;
    if ((old_key == 0 || (step >= event_probe_count && !candidate.is_unset)) &&
        candidate.key.compare_exchange_strong(old_key, key))
      slot = &candidate;
  }
  if (slot == nullptr) (slot = &get_slot(0))->key = key;
  slot->position.store({}, std::memory_order_relaxed);
  slot->is_unset.store(false, std::memory_order_relaxed);
  slot->is_set_by_host.store(false, std::memory_order_relaxed);
  slot->creation_site = 0;
  slot->has_signalling_command = slot->is_observable = false;
  return *slot;
}

EventSlot& create_unset_event(uint64_t event) {
  EventSlot& slot = create_event(event);
  slot.creation_site = find_call_site(0);
  slot.is_unset = true;
  return slot;
}

QueuePosition find_event_position(uint64_t event) {
  const EventSlot* slot = find_event(event);
  return slot != nullptr ? slot->position.load() : QueuePosition{};
}

void add_dependency(CommandRecord& command, uint64_t event) {
  const EventSlot* slot = find_event(event);
  const QueuePosition position = slot != nullptr ? slot->position.load() : QueuePosition{};
  if ((slot != nullptr && slot->is_set_by_host) || is_position_reached(position)) return;
  for (CommandDependency& dependency : command.dependencies) {
    if (dependency.event != 0) continue;
    dependency = {event, position};
    return;
  }
  command.has_more_dependencies = true;
  // An unset user event is the likeliest cause of a hang.
  if (slot != nullptr && slot->is_unset) command.dependencies[max_dependency_count - 1] = {event, position};
}

void begin_wait(QueueWait::Kind kind, QueuePosition position) {
  QueueWait& wait = thread_recording_state.thread_buffer->wait;
  wait.position = position;
  wait.poll_ticks = 0;
  wait.kind.store(kind, std::memory_order_release);
}

void begin_context_wait(QueueWait::Kind kind, Api api, uint64_t context) {
  QueueWait& wait = thread_recording_state.thread_buffer->wait;
  wait.api = api;
  wait.context = context;
  begin_wait(kind, {});
}

void end_wait(bool is_polling) {
  QueueWait& wait = thread_recording_state.thread_buffer->wait;
  is_polling ? void(wait.poll_ticks = read_ticks())
             : wait.kind.store(QueueWait::Kind::none, std::memory_order_relaxed);
}

}  // namespace hangtrap::probes
