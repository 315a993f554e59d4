#pragma once

#include "recorder/layers/thread_buffers.hpp"

// The recorded process's side of the queue table, which the layers of all APIs share. Except for
// get_queue_table and the functions that report completion, these require that get_queue_table has returned a
// table on the calling thread.
namespace hangtrap::probes {

/// A command whose submitting call is in progress.
struct Submission {
  QueueSlot* queue = nullptr;
  uint64_t index = 0;
  /// No other call was submitting to the queue, so all earlier commands are in it.
  bool is_exclusive = false;
};

/// Returns 0 if `group_size` is unknown.
inline uint32_t count_work_groups(uint64_t item_count, uint64_t group_size) {
  return group_size != 0 ? static_cast<uint32_t>((item_count + group_size - 1) / group_size) : 0;
}

#pragma GCC visibility push(default)

/// Returns null if the calling thread is not recorded.
QueueTable* get_queue_table();

/// Returns null if this process has no such open queue.
QueueSlot* find_queue(Api api, uint64_t handle, uint64_t scope = 0);
/// Returns the open queue with that identity, which it creates if necessary; null if all slots are in use.
QueueSlot* open_queue(const QueueIdentity& identity);
/// Returns true if `queue` is open and belongs to this process.
bool is_own_queue(const QueueSlot& queue);

/// Returns null if the ring does not hold the command.
CommandRecord* find_command(QueueSlot& queue, uint64_t index);
/// Appends `command`, whose index and thread it fills in, and also its time if that is 0.
Submission begin_submission(QueueSlot& queue, const CommandRecord& command);
void end_submission(const Submission& submission, bool has_succeeded);

/// A marker is any report that a queue's first `count` commands have completed. Returns whether one is
/// needed and fits the overhead budget, which it then consumes. The caller must have exclusive use of
/// `queue`.
bool acquire_marker(QueueSlot& queue, uint64_t count, bool is_prioritized, uint64_t now);
/// Consumes more of the budget if a marker that is not prioritized took long to enqueue. `now` is the value
/// that was passed to acquire_marker.
void charge_marker_duration(uint64_t duration_ticks, uint64_t now);
/// Records that the completion of the command before `count` will be reported.
void confirm_marker(QueueSlot& queue, uint64_t count);

QueuePosition make_position(const QueueSlot& queue, uint64_t count);
/// Returns the position after all submitted commands, or none if a submission is in progress.
QueuePosition get_end_position(const QueueSlot& queue);
/// Returns null if `position` is in no queue.
QueueSlot* get_position_queue(QueuePosition position);
/// Reports that all commands before `position` have completed.
void complete_position(QueuePosition position);
/// Reports that the command before `position` has completed, as have all earlier ones if its queue is
/// ordered.
void complete_command(QueuePosition position);

EventSlot* find_event(uint64_t event);
/// Returns a slot for `event` with all other fields cleared. It may evict an event that is not unset.
EventSlot& create_event(uint64_t event);
/// Creates the slot of an event that the host may have to set, at the current call site.
EventSlot& create_unset_event(uint64_t event);
/// Returns the position that follows the command that signals `event`.
QueuePosition find_event_position(uint64_t event);
/// Adds `event` to the dependencies of `command`, unless it is known to be complete.
void add_dependency(CommandRecord& command, uint64_t event);

void begin_wait(QueueWait::Kind kind, QueuePosition position);
void begin_context_wait(QueueWait::Kind kind, Api api, uint64_t context);
/// With `is_polling`, the wait remains visible until the thread's next one.
void end_wait(bool is_polling = false);

#pragma GCC visibility pop

}  // namespace hangtrap::probes
