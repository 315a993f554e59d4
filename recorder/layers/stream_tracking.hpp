#pragma once

#include <cstring>

#include "recorder/layers/queue_tracking.hpp"

// Tracks the streams of CUDA and HIP as queues. Completion is reported by markers: writes of a command count
// to host memory, which are enqueued between the program's commands.
namespace hangtrap::probes {

/// Equivalent to `T{}`, which GCC compiles to the slower `rep stos` for more than 80 bytes.
template <class T>
[[gnu::always_inline]] inline T make_zeroed() {
  static_assert(std::is_trivial_v<T> && sizeof(T) > 64 && sizeof(T) <= 128);
  T object;  // NOLINT(*-member-init)
  memset(&object, 0, 64);
  memset(reinterpret_cast<char*>(&object) + 64, 0, sizeof(T) - 64);
  return object;
}

/// The arguments of a call that matter to the state of queues. Those that it lacks are 0.
struct StreamCall {
  Api api;
  QueueEffect effect;
  CallCategory category;
  uint64_t start_ticks;
  /// A default stream is `legacy_stream` or `per_thread_stream`, never null.
  uint64_t stream;
  uint64_t current_context;
  uint64_t context_argument;
  int32_t device;
  uint64_t awaited_event;
  uint64_t signalled_event;
  uint64_t function;
  bool is_host_stub;
  /// The kernel may start before the previous one has completed, unless a command separates them.
  bool is_dependent_launch;
  uint32_t grid[3];
  uint32_t block[3];
  /// The address of the handle that the call creates, and the name or the kernel that it is created from.
  const uint64_t* output;
  const char* name;
  uint64_t original_kernel;
};

/// Updates the queue table for one call, which it must outlive.
class StreamCallTracker {
 public:
  /// Called before the real function.
  explicit StreamCallTracker(const StreamCall& call);
  void handle_status(int status);

 private:
  void submit_command();
  void record_event();
  void begin_stream_wait();
  void begin_device_wait();

  const StreamCall& call_;
  bool is_recorded_;
  Submission submission_;
  /// The positions that are reached if the call succeeds.
  size_t position_count_ = 0;
  QueuePosition positions_[128];
};

}  // namespace hangtrap::probes
