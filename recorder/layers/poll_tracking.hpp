#pragma once

#include "recorder/apis/call_table.hpp"

// A polling loop is not progress, and must not evict the calls that it waits for from the thread buffer.
namespace hangtrap::probes {

/// The state that a wrapper keeps from the start of a call to its end.
struct ActiveCall {
  /// A repeated poll gets no entry unless its result changes.
  bool is_repeat = false;
  uint64_t start = 0;
  /// Receives an output that the recorder needs and the program did not request.
  uint64_t scratch_output;
  uint64_t arguments[max_argument_count];
};

inline bool is_in_polling_loop(const ThreadBuffer& thread_buffer) {
  return thread_buffer.polling.count.load(std::memory_order_relaxed) > 16;
}

struct PollResult {
  bool is_ready;
  bool has_changed;
  bool is_progress;
};

#pragma GCC visibility push(default)
bool is_repeated_poll(ThreadBuffer& thread_buffer, CallId call, const ActiveCall& active_call);
PollResult evaluate_poll(ThreadBuffer& thread_buffer, CallId call, const ActiveCall& active_call,
                         int64_t status, uint64_t result, uint64_t now);
#pragma GCC visibility pop

}  // namespace hangtrap::probes
