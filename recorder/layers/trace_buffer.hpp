#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "recorder/layers/queue_table.hpp"
#include "recorder/layers/recorder_notice.hpp"

// The shared memory in which a run's threads record their GPU calls. Each thread appends to its own
// ThreadBuffer and never modifies a published entry, so hangtrap can read it at any time.
namespace hangtrap::probes {

/// "KEY:PATH". On another node the same path refers to a different file, which the key detects.
constexpr const char* trace_buffer_variable = "HANGTRAP_RECORD";
/// A copy of OPENCL_LAYERS, which ocl-icd truncates at its first colon.
constexpr const char* layers_variable = "HANGTRAP_OPENCL_LAYERS";

constexpr size_t max_thread_buffer_count = 256;
constexpr size_t max_argument_count = 14;
constexpr size_t max_list_length = 64;
constexpr size_t max_text_length = 4000;
constexpr size_t max_value_length = 128;
constexpr size_t max_chain_length = 8;
constexpr size_t max_code_count = 1024;
constexpr size_t code_capacity = 64 << 20;

// In 8-byte words. No entry crosses a block boundary, so a reader that was overrun can resume at the next
// block.
constexpr size_t max_entry_length = 1023;
constexpr size_t block_length = 8192;
constexpr size_t thread_buffer_length = 32 * block_length;

constexpr bool has_capacity_at(uint64_t position) {
  return position % block_length <= block_length - max_entry_length;
}

/// Returns the position of the next entry, if the previous one ended at `position`.
constexpr uint64_t align_entry_position(uint64_t position) {
  return has_capacity_at(position) ? position : position - position % block_length + block_length;
}

/// The inode of this file identifies the PID namespace.
constexpr const char* pid_namespace_file = "/proc/self/ns/pid";

/// Reads the time stamp counter, since on some machines clock_gettime makes a system call.
inline uint64_t read_ticks() {
  return __builtin_ia32_rdtsc();
}

/// An entry's first word; the second is its timestamp. The rest of a start entry is the call's inputs, and
/// that of an end entry is its status, result and outputs.
struct EntryHeader {
  uint64_t length : 10;
  uint64_t call : 10;
  /// 0 in an end entry.
  uint64_t pid : 22;
  uint64_t tid : 22;

  bool is_end() const { return pid == 0; }
};
constexpr uint64_t entry_call_mask = 1023;

/// The status of a call that has no status code and returned a null pointer.
constexpr int64_t returned_null = INT32_MIN;

/// Marks a structure in a pNext chain that cannot be read.
constexpr uint64_t unreadable_link = UINT32_MAX;

/// The latest response to a poll. Repeated responses are only counted.
struct PollSlot {
  uint64_t key;
  uint64_t response;
  uint64_t progress;
  bool is_ready;
};

/// The poll that a thread is repeating without success.
struct PollingLoop {
  std::atomic<uint64_t> count;
  uint64_t first_poll_time;
  uint64_t last_poll_time;
  EntryHeader head;
  uint64_t arguments[max_argument_count];
};

/// A thread's last launch. The thread copies it out of the ring at the next block boundary, because later
/// calls can overwrite it before the reader is scheduled.
struct LastLaunch {
  uint64_t start_position;
  /// 0 if the launch has not returned, or has been copied.
  uint64_t end_position;
  /// Odd while the following members are being written.
  std::atomic<uint64_t> version;
  uint64_t length;
  /// The start entry, followed by the end entry.
  uint64_t words[2 * max_list_length];
};

struct alignas(128) ThreadBuffer {
  /// Words written so far.
  std::atomic<uint64_t> position;
  /// The number of calls that count as progress. Not atomic, since an increment would then take three
  /// instructions.
  uint64_t progress;
  /// The number of active calls of other APIs, within which a runtime makes HSA calls of its own.
  uint64_t depth;
  EntryHeader owner;
  QueueWait wait;
  PollingLoop polling;
  PollSlot polls[64];
  LastLaunch last_launch;
};

using ThreadBufferWords = uint64_t[thread_buffer_length];

/// A kernel source or binary, stored once however often it is built.
struct CodeSlot {
  std::atomic<uint64_t> hash;
  uint64_t offset;
  std::atomic<uint64_t> size;
};

struct alignas(4096) TraceBufferHeader {
  uint64_t key;
  /// hangtrap's own PID namespace, and whether any thread is in a different one.
  uint64_t pid_namespace;
  std::atomic<bool> has_foreign_ids;
  /// A bit for each RecorderNotice that any process has posted.
  std::atomic<uint32_t> notices;
  std::atomic<uint64_t> unrecorded_thread_count;
  std::atomic<uint64_t> code_bytes_used;
  /// 20 bits for the PID namespace, and 22 each for pid and tid. 0 from the first unused thread buffer
  /// onwards.
  std::atomic<uint64_t> owners[max_thread_buffer_count];
  CodeSlot code_slots[max_code_count];
  ThreadBuffer thread_buffers[max_thread_buffer_count];
};

struct TraceBuffer {
  TraceBufferHeader header;
  ThreadBufferWords words[max_thread_buffer_count];
  char code[code_capacity];
  QueueTable queue_table;
  CommandRing command_rings[max_queue_count];
};

}  // namespace hangtrap::probes
