#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "evidence/gpu_apis.hpp"
#include "recorder/layers/entry_writer.hpp"
#include "recorder/layers/poll_tracking.hpp"

#define HANGTRAP_EXPORT extern "C" __attribute__((visibility("default")))

// The recording code that the wrappers of all APIs share. Apart from a thread's first call and calls
// with kernel code or a pNext chain, it only writes to memory.
namespace hangtrap::probes {

template <class T>
uint64_t to_word(T value) {
  // The compiler does not follow a value through a copy of its bytes.
  if constexpr (std::is_unsigned_v<T>) return value;
  uint64_t word = 0;
  if constexpr (sizeof(T) <= sizeof word) std::memcpy(&word, &value, sizeof(T));  // NOLINT(bugprone-sizeof-*)
  return word;
}

/// Writes the entries of one call. Everything that depends on its CallRow is evaluated at compile time.
template <CallId call>
class CallRecorder {
  static constexpr const CallRow& row = get_call_row(call);
  static constexpr bool is_base_layer = get_api_descriptor(row.api).is_base_layer;
  static constexpr size_t count = row.parameters.count;
  static constexpr std::make_index_sequence<count> indexes{};
  static constexpr size_t status_index = row.parameters.find_index(ParameterForm::status_out);
  static constexpr size_t count_index = row.parameters.find_index(ParameterForm::count_out);
  /// A thread that only repeats queries, as a monitor does, must not hide another thread's hang.
  static constexpr bool can_be_progress = row.category != CallCategory::flush &&
                                          row.category != CallCategory::query &&
                                          row.category != CallCategory::enumerate;
  template <size_t index>
  static constexpr Parameter parameter = row.parameters.list[index];
  static constexpr size_t kernel_value_index = row.parameters.find_index(ParameterForm::kernel_value);
  static_assert(kernel_value_index == count ||
                    (kernel_value_index + 1 == count &&
                     row.parameters.list[kernel_value_index].length_index < kernel_value_index),
                "a kernel argument value must be the last parameter and follow its length");

 public:
  /// May replace a null output pointer with the address of `scratch_output`.
  [[gnu::always_inline]] static void record_start(ActiveCall& active_call, auto... arguments) {
    [[maybe_unused]] size_t index = 0;
    ((active_call.arguments[index++] = to_word(arguments)), ...);
    ThreadBuffer* thread_buffer = get_thread_buffer();
    if (thread_buffer == nullptr) [[unlikely]]
      return;
    const auto provide_scratch = [&](uint64_t& output) {
      if (output == 0) output = reinterpret_cast<uint64_t>(&(active_call.scratch_output = 0));
    };
    if constexpr (status_index != count) provide_scratch(active_call.arguments[status_index]);
    if constexpr (count_index != count) {
      // Passing null for both the list and the count is an error, and must remain one.
      if (active_call.arguments[count_index - 1] != 0) provide_scratch(active_call.arguments[count_index]);
    }
    if (!is_base_layer) ++thread_buffer->depth;
    active_call.start = read_ticks();
    active_call.is_repeat = row.category == CallCategory::poll
                                ? is_repeated_poll(*thread_buffer, call, active_call)
                                : row.category == CallCategory::flush && is_in_polling_loop(*thread_buffer);
    if (!active_call.is_repeat) write_start(*thread_buffer, active_call, indexes);
  }

  [[gnu::always_inline]] static void record_end(const ActiveCall& active_call, int64_t status,
                                                uint64_t result) {
    ThreadBuffer* thread_buffer = thread_recording_state.thread_buffer;
    if (thread_buffer == nullptr) [[unlikely]]
      return;
    const uint64_t now = read_ticks();
    if constexpr (status_index != count) status = *to_pointer<int32_t>(active_call.arguments[status_index]);
    if (!is_base_layer) thread_buffer->depth -= std::min<uint64_t>(thread_buffer->depth, 1);
    bool is_progress = status == 0 && can_be_progress;
    bool has_changed = status != 0;
    if constexpr (row.category == CallCategory::poll) {
      const PollResult poll = evaluate_poll(*thread_buffer, call, active_call, status, result, now);
      is_progress = poll.is_progress;
      has_changed = poll.has_changed || poll.is_progress;
      result = poll.is_ready ? 1 : 0;
    }
    if constexpr (row.category == CallCategory::poll || row.category == CallCategory::flush) {
      if (active_call.is_repeat && !has_changed) return;
      if (active_call.is_repeat) write_start(*thread_buffer, active_call, indexes);
    }
    if (is_progress && (!is_base_layer || thread_buffer->depth == 0)) [[likely]] {
      ++thread_buffer->progress;
      thread_buffer->polling.count.store(0, std::memory_order_relaxed);
    }
    write_end(*thread_buffer, now, active_call, status, result, indexes);
  }

 private:
  template <size_t... index>
  [[gnu::always_inline]] static void write_start(ThreadBuffer& thread_buffer, const ActiveCall& active_call,
                                                 std::index_sequence<index...>) {
    EntryWriter entry(thread_buffer, call, false, active_call.start);
    if constexpr (row.is_launch()) {
      thread_buffer.last_launch.start_position = entry.get_position();
      thread_buffer.last_launch.end_position = 0;
    }
    (entry.write_input(parameter<index>, active_call.arguments, index), ...);
  }

  template <size_t... index>
  [[gnu::always_inline]] static void write_end(ThreadBuffer& thread_buffer, uint64_t time,
                                               const ActiveCall& active_call, int64_t status, uint64_t result,
                                               std::index_sequence<index...>) {
    EntryWriter entry(thread_buffer, call, true, time);
    if constexpr (row.is_launch()) thread_buffer.last_launch.end_position = entry.get_position();
    entry.write_word(static_cast<uint64_t>(status));
    entry.write_word(result);
    if (status == 0)
      (entry.write_output(parameter<index>, active_call.arguments, index, count_index != count), ...);
  }
};

template <CallId call, class... Arguments>
constexpr bool matches_call_row = get_call_row(call).parameters.count == 0 ||
                                  get_call_row(call).parameters.count == sizeof...(Arguments);

/// Replaces one slot of a dispatch table.
template <CallId call, class Function>
struct CallWrapper;

template <CallId call, class Result, class... Arguments>
struct CallWrapper<call, Result (*)(Arguments...)> {
  static_assert(matches_call_row<call, Arguments...>);
  static inline Result (*next)(Arguments...) = nullptr;

  template <class T>
  static T get_forwarded_argument(T original, uint64_t word) {
    if constexpr (std::is_pointer_v<T>) return reinterpret_cast<T>(word);
    return original;
  }

  template <size_t... index>
  static Result forward_call(const ActiveCall& active_call, std::index_sequence<index...>,
                             Arguments... arguments) {
    return next(get_forwarded_argument(arguments, active_call.arguments[index])...);
  }

  template <class T>
  static int64_t get_status(T result) {
    if constexpr (std::is_pointer_v<T>) {
      return result == nullptr ? returned_null : 0;
    } else {
      return get_call_row(call).parameters.result.empty() ? result : 0;
    }
  }

  static Result record_call(Arguments... arguments) {
    ActiveCall active_call;
    CallRecorder<call>::record_start(active_call, arguments...);
    constexpr std::index_sequence_for<Arguments...> indexes;
    if constexpr (std::is_void_v<Result>) {
      forward_call(active_call, indexes, arguments...);
      CallRecorder<call>::record_end(active_call, 0, 0);
    } else {
      const Result result = forward_call(active_call, indexes, arguments...);
      CallRecorder<call>::record_end(active_call, get_status(result), to_word(result));
      return result;
    }
  }
};

template <CallId call, class Function>
void wrap_slot(Function& slot) {
  if (slot == nullptr || slot == CallWrapper<call, Function>::record_call) return;
  CallWrapper<call, Function>::next = std::exchange(slot, CallWrapper<call, Function>::record_call);
}

}  // namespace hangtrap::probes
