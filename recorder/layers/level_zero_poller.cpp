#include "recorder/layers/level_zero_poller.hpp"

#include <pthread.h>
#include <unistd.h>

#include <bit>
#include <csignal>
#include <cstdlib>

#include "recorder/layers/queue_tracking.hpp"

namespace hangtrap::probes {
namespace {

constexpr useconds_t event_poll_interval = 100'000;
/// About a quarter of a second.
constexpr uint64_t min_polled_command_age_ticks = 1 << 29;
constexpr size_t max_pending_query_count = 64;

pthread_mutex_t poller_mutex = PTHREAD_MUTEX_INITIALIZER;
QueueTable* polled_table;
std::atomic<bool> has_poller;
std::atomic<bool> is_exiting;

/// Returns false if the command is known to be incomplete.
bool poll_command(QueueSlot& queue, uint64_t index) {
  const CommandRecord* command = find_command(queue, index);
  if (command == nullptr || !command->is_tracked || command->is_complete) return true;
  if (read_ticks() - command->submit_ticks < min_polled_command_age_ticks) return false;
  const EventPollerLock lock;
  const uint64_t signal = command->signal;
  const bool is_fence = command->kind == QueueEffect::fence;
  const QueuePosition position = make_position(queue, index + 1);
  if (is_exiting ||
      std::bit_cast<uint64_t>(find_event_position(signal)) != std::bit_cast<uint64_t>(position) ||
      (is_fence ? query_fence_status == nullptr : query_event_status == nullptr))
    return true;
  const ze_result_t status = is_fence ? query_fence_status(reinterpret_cast<ze_fence_handle_t>(signal))
                                      : query_event_status(reinterpret_cast<ze_event_handle_t>(signal));
  if (status == ZE_RESULT_SUCCESS) complete_command(position);
  return status == ZE_RESULT_SUCCESS;
}

void* poll_events(void* process) {
  pthread_setname_np(pthread_self(), event_poller_thread_name);
  // No thread buffer is claimed, so that the thread does not appear in the recording.
  thread_recording_state.process = reinterpret_cast<uint64_t>(process);
  QueueTable& table = *polled_table;
  while (!is_exiting) {
    usleep(event_poll_interval);
    for (size_t slot_index = 0; slot_index < table.used_slot_count; ++slot_index) {
      QueueSlot& queue = table.queues[slot_index];
      if (!is_own_queue(queue) || queue.identity.api != Api::level_zero) continue;
      const uint64_t first = queue.completed;
      const uint64_t end = std::min(queue.get_submitted_count(), first + command_ring_length);
      size_t pending_count = 0;
      for (uint64_t index = first; index < end && pending_count < max_pending_query_count; ++index)
        pending_count += poll_command(queue, index) ? 0 : 1;
    }
  }
  return nullptr;
}

/// Registered after the driver's own exit handlers, so it runs before them.
void stop_event_poller() {
  is_exiting = true;
  const EventPollerLock lock;
}

__attribute__((constructor)) void register_poller_fork_handler() {
  pthread_atfork(nullptr, nullptr, [] { poller_mutex = PTHREAD_MUTEX_INITIALIZER, has_poller = false; });
}

}  // namespace

void start_event_poller() {
  if (has_poller || has_poller.exchange(true)) return;
  polled_table = get_queue_table();
  // The thread must not receive the program's signals.
  sigset_t all_signals;
  sigset_t previous_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
  if (pthread_t thread{}; pthread_create(&thread, nullptr, poll_events,
                                         reinterpret_cast<void*>(thread_recording_state.process)) == 0)
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
  atexit(stop_event_poller);
}

EventPollerLock::EventPollerLock() {
  pthread_mutex_lock(&poller_mutex);
}

EventPollerLock::~EventPollerLock() {
  pthread_mutex_unlock(&poller_mutex);
}

}  // namespace hangtrap::probes
