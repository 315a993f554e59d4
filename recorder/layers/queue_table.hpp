#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "evidence/call_classification.hpp"
#include "recorder/apis/queue_effect.hpp"

// The part of the trace buffer that holds the state of GPU queues. It is separate from the thread buffers, so
// no number of other calls can evict an incomplete command.
namespace hangtrap::probes {

constexpr size_t max_queue_count = 512;
constexpr size_t command_ring_length = 4096;
constexpr size_t max_dependency_count = 2;
constexpr size_t event_slot_count = 1 << 16;
constexpr size_t event_probe_count = 8;
constexpr size_t text_capacity = 8 << 20;

/// A thread that the recorder starts in a Level Zero program.
constexpr const char* event_poller_thread_name = "hangtrap-events";

/// Not bool, since the program can overwrite it with any value.
using SharedFlag = uint8_t;

/// The point at which the first `count` commands of a queue have completed.
struct QueuePosition {
  uint64_t count : 48;
  /// The index of the queue's slot plus one; 0 if there is no such position.
  uint64_t queue_number : 16;
};

struct CommandDependency {
  uint64_t event;
  /// Follows the command that signals `event`, if that had been submitted before the waiting command.
  QueuePosition position;
};

struct CommandRecord {
  uint64_t index;
  uint64_t submit_ticks;
  uint32_t tid;
  /// Offsets into QueueTable::text; 0 if unknown.
  uint32_t kernel;
  uint32_t site;
  /// QueueSlot::marker_count when it was submitted.
  uint16_t marker_count;
  QueueEffect kind;
  /// The completion of this command will be reported.
  SharedFlag is_tracked;
  /// Set if it failed to be submitted, and in an unordered queue when it completes.
  SharedFlag is_complete;
  /// It was submitted during another call on its queue, so the order of the two is unknown.
  SharedFlag is_concurrent;
  /// It waits for more incomplete events than `dependencies` holds.
  SharedFlag has_more_dependencies;
  uint16_t block[3];
  uint32_t grid[3];
  /// The Level Zero event or fence that it signals.
  uint64_t signal;
  CommandDependency dependencies[max_dependency_count];
};

/// Indexed by the command's index modulo its length. While it is full of incomplete commands, further ones
/// are only counted.
struct alignas(4096) CommandRing {
  CommandRecord commands[command_ring_length];
};

enum class QueueOrder : uint8_t {
  in_order,
  unordered,
  /// CUDA's legacy default stream and the blocking streams of the same context wait for each other.
  legacy_stream,
  blocking_stream,
  /// A Level Zero command list, whose commands are copied to a queue when it is executed.
  command_list,
};

struct QueueIdentity {
  Api api;
  QueueOrder order;
  /// Negative if unknown.
  int32_t device;
  uint64_t handle;
  /// Distinguishes the default streams of different contexts and threads; otherwise 0.
  uint64_t scope;
  /// What one call can wait for as a whole: a CUDA context, or a HIP or Level Zero device.
  uint64_t context;
};

constexpr bool is_implicitly_ordered(const QueueIdentity& one, const QueueIdentity& other) {
  return one.api == other.api && one.context == other.context &&
         std::min(one.order, other.order) == QueueOrder::legacy_stream &&
         std::max(one.order, other.order) == QueueOrder::blocking_stream;
}

/// Command indexes continue when a slot is reused, so a position in an earlier queue counts as reached.
struct alignas(128) QueueSlot {
  static constexpr uint64_t one_command = 1 << 16;

  /// ThreadRecordingState::process of its owner.
  std::atomic<uint64_t> process;
  std::atomic<SharedFlag> is_open;
  /// Counts the queues of the run, from 1.
  uint64_t id;
  QueueIdentity identity;
  uint64_t first_index;
  /// The number of submitted commands times `one_command`, plus the number of calls that are submitting one.
  std::atomic<uint64_t> submission_state;
  /// All commands before this index are known to have completed.
  std::atomic<uint64_t> completed;
  /// The commands from this index on may be waiting for a flush.
  std::atomic<uint64_t> flushed;
  /// The number of reports of single commands of an unordered queue.
  std::atomic<uint64_t> unordered_completion_count;
  /// Only the program uses the remaining fields.
  std::atomic<int32_t> reference_count;
  uint16_t marker_count;
  SharedFlag is_last_command_prioritized;
  uint64_t last_marker_count;
  uint64_t last_marker_ticks;
  uint64_t last_submit_ticks;

  uint64_t get_submitted_count() const { return submission_state.load() / one_command; }
};

struct EventSlot {
  /// From compute_event_key; 0 if the slot is free.
  std::atomic<uint64_t> key;
  /// Follows the latest command that signals the event.
  std::atomic<QueuePosition> position;
  uint32_t creation_site;
  /// Only the host can set it, and has not.
  std::atomic<SharedFlag> is_unset;
  /// The host has set it, or it is a CUDA or HIP event that has never been recorded.
  std::atomic<SharedFlag> is_set_by_host;
  /// A command list contains a command that signals it.
  SharedFlag has_signalling_command;
  /// The host can query it, and no command resets it.
  SharedFlag is_observable;
};

/// What a thread's current call waits for.
struct QueueWait {
  /// `position` waits for all commands before a position, and `command` for the last of them. The calls of a
  /// `submission` and of a `deallocation` in a context can also block for other reasons.
  enum class Kind : uint8_t { none, submission, position, command, context, deallocation };

  std::atomic<Kind> kind;
  Api api;
  QueuePosition position;
  uint64_t context;
  /// When a poll last found the work incomplete; 0 during a blocking call.
  uint64_t poll_ticks;
};

/// Precedes each text. A kernel name is plain text, a Python site is "FUNCTION\0FILE", and a native site is
/// an array of return addresses, innermost first.
struct TextHeader {
  static constexpr uint32_t native_site = UINT32_MAX;

  uint32_t size;
  /// The line of a Python site, or `native_site`.
  uint32_t line;
};

constexpr uint64_t compute_event_key(uint64_t process, uint64_t event) {
  return (event ^ process * 0xd6e8feb86659fd93) * 0x9e3779b97f4a7c15;
}

struct alignas(4096) QueueTable {
  /// The GPU writes the low half of a queue's number of completed commands here. Programs register this page
  /// with their driver.
  std::atomic<uint32_t> markers[1024];
  std::atomic<uint64_t> used_slot_count;
  std::atomic<uint64_t> last_queue_id;
  std::atomic<SharedFlag> has_unrecorded_queues;
  std::atomic<uint64_t> text_size;
  QueueSlot queues[max_queue_count];
  EventSlot events[event_slot_count];
  alignas(8) char text[text_capacity];

  uint64_t get_completed_count(size_t slot_index) const {
    const QueueSlot& queue = queues[slot_index];
    const uint64_t completed = queue.completed;
    const uint32_t advance = markers[slot_index] - static_cast<uint32_t>(completed);
    // A marker that is behind `completed` yields an advance beyond the submitted commands.
    const bool has_markers = queue.identity.api == Api::cuda || queue.identity.api == Api::hip;
    return has_markers && completed + advance <= queue.get_submitted_count() ? completed + advance
                                                                             : completed;
  }

  /// Returns `event_slot_count` if there is no slot with `key`.
  size_t find_event_index(uint64_t key) const {
    for (size_t step = 0; step < event_probe_count; ++step) {
      const size_t index = ((key >> 48) + step) % event_slot_count;
      if (events[index].key == key) return index;
    }
    return event_slot_count;
  }
};

}  // namespace hangtrap::probes
