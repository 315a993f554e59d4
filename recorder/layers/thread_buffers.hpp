#pragma once

#include <sys/mman.h>

#include "recorder/layers/trace_buffer.hpp"

// The recorded process's side of the trace buffer.
namespace hangtrap::probes {

#pragma GCC visibility push(default)

struct ThreadRecordingState {
  /// Null until the thread has claimed a buffer.
  ThreadBuffer* thread_buffer;
  uint64_t* words;
  /// 20 bits for the PID namespace, and 22 for the pid.
  uint64_t process;
};

extern __thread ThreadRecordingState thread_recording_state __attribute__((tls_model("initial-exec")));

/// Returns null if there is no trace buffer, or no thread buffer is free.
[[gnu::cold]] ThreadBuffer* claim_thread_buffer();

/// Maps `size` bytes of the trace buffer at a new address. Returns null if there is no trace buffer.
void* map_trace_region(size_t offset, size_t size);

/// `process` is as in ThreadRecordingState. Returns false for a process in another PID namespace.
bool has_process_exited(uint64_t process);

/// Claims no thread buffer. Does nothing if there is no trace buffer.
[[gnu::cold]] void post_notice(RecorderNotice notice);

struct CodeFragment {
  const char* bytes;
  size_t size;
};

/// Stores the concatenation of `count` fragments, unless the trace buffer already has it or lacks the
/// capacity. Returns its hash.
uint64_t store_code(size_t count, CodeFragment (*get_fragment)(const void* source, size_t index),
                    const void* source);

#pragma GCC visibility pop

/// Maps each region only on first use, since a job can have an address space limit.
template <class Region>
Region* map_region_once(std::atomic<Region*>& region, size_t offset, size_t size) {
  if (Region* existing = region.load()) return existing;
  void* memory = map_trace_region(offset, size);
  if (Region* other = nullptr;
      memory != nullptr && !region.compare_exchange_strong(other, static_cast<Region*>(memory)))
    munmap(memory, size);
  return region.load();
}

inline ThreadBuffer* get_thread_buffer() {
  return thread_recording_state.thread_buffer != nullptr ? thread_recording_state.thread_buffer
                                                         : claim_thread_buffer();
}

}  // namespace hangtrap::probes
