#include "recorder/layers/poll_tracking.hpp"

#include "recorder/layers/entry_writer.hpp"

namespace hangtrap::probes {
namespace {

/// About a third of a millisecond. A wait that takes longer has blocked.
constexpr uint64_t min_blocking_wait_ticks = 1'000'000;

/// Uses its own array, since every process of a run would have to relocate the pointers in call_rows at
/// startup.
size_t get_argument_count(CallId call) {
  static constexpr auto counts = [] {
    std::array<uint8_t, std::size(call_rows)> argument_counts{};
    for (size_t index = 0; index < argument_counts.size(); ++index)
      argument_counts[index] = static_cast<uint8_t>(call_rows[index].parameters.count);
    return argument_counts;
  }();
  return counts[static_cast<size_t>(call)];
}

uint64_t compute_poll_key(CallId call, const ActiveCall& active_call) {
  uint64_t key = static_cast<uint64_t>(call);
  for (size_t index = 0; index < get_argument_count(call); ++index)
    key = (key ^ active_call.arguments[index]) * 0x9e3779b97f4a7c15;
  return key;
}

/// Two polls of one loop must not evict each other's slot, or both would count as new in every iteration.
PollSlot& find_poll_slot(ThreadBuffer& thread_buffer, uint64_t key) {
  constexpr size_t slot_count = std::extent_v<decltype(ThreadBuffer::polls)>;
  const uint64_t progress = thread_buffer.progress;
  const size_t home_slot = key >> 40;
  for (size_t step = 0; step < slot_count; ++step) {
    PollSlot& slot = thread_buffer.polls[(home_slot + step) % slot_count];
    if (slot.key == key || slot.key == 0 || slot.progress != progress) return slot;
  }
  return thread_buffer.polls[home_slot % slot_count];
}

struct PollResponse {
  uint64_t value;
  bool is_ready;
};

PollResponse decode_poll_response(CallId call, const ActiveCall& active_call, int64_t status,
                                  uint64_t result) {
  constexpr uint64_t execution_status = 0x11d3;
  const uint64_t* argument_values = active_call.arguments;
  if (status != 0) return {static_cast<uint64_t>(status), false};
  if (call == CallId::clGetEventInfo && argument_values[1] == execution_status && argument_values[3] != 0) {
    const int32_t state = *to_pointer<int32_t>(argument_values[3]);
    return {static_cast<uint64_t>(state), state <= 0};
  }
  if (call == CallId::hsa_signal_wait_relaxed || call == CallId::hsa_signal_wait_scacquire) {
    const auto value = static_cast<int64_t>(result);
    const auto compare_value = static_cast<int64_t>(argument_values[2]);
    const bool condition_results[] = {value == compare_value, value != compare_value, value < compare_value,
                                      value >= compare_value};
    return {result, condition_results[argument_values[1] % 4]};
  }
  // These return UINT32_MAX at their timeout.
  if (call == CallId::hsa_amd_signal_wait_any || call == CallId::hsa_amd_signal_wait_all)
    return {result, result != UINT32_MAX};
  // A signal load counts as ready once the signal has been decremented to zero.
  return {result, static_cast<int64_t>(result) <= 0};
}

}  // namespace

bool is_repeated_poll(ThreadBuffer& thread_buffer, CallId call, const ActiveCall& active_call) {
  const uint64_t key = compute_poll_key(call, active_call);
  const PollSlot& previous_poll = find_poll_slot(thread_buffer, key);
  return previous_poll.key == key && (!previous_poll.is_ready || is_in_polling_loop(thread_buffer)) &&
         previous_poll.progress == thread_buffer.progress;
}

PollResult evaluate_poll(ThreadBuffer& thread_buffer, CallId call, const ActiveCall& active_call,
                         int64_t status, uint64_t result, uint64_t now) {
  const PollResponse response = decode_poll_response(call, active_call, status, result);
  const uint64_t key = compute_poll_key(call, active_call);
  const size_t argument_count = get_argument_count(call);
  PollSlot& poll = find_poll_slot(thread_buffer, key);
  const bool has_changed = poll.key == key && poll.response != response.value;
  poll = {key, response.value, thread_buffer.progress, response.is_ready};
  // A thread can be preempted in any call, so the duration counts only for calls that can block.
  const bool can_wait =
      argument_count > 1 && call != CallId::clGetEventInfo && !is_in_polling_loop(thread_buffer);
  if (response.is_ready)
    return {true, has_changed,
            has_changed || (can_wait && now - active_call.start > min_blocking_wait_ticks)};
  PollingLoop& polling = thread_buffer.polling;
  const uint64_t count = polling.count.load(std::memory_order_relaxed);
  if (count == 0) polling.first_poll_time = active_call.start;
  polling.last_poll_time = now;
  polling.head = thread_buffer.owner;
  polling.head.call = static_cast<uint16_t>(call) & entry_call_mask;
  memcpy(polling.arguments, active_call.arguments, argument_count * sizeof(uint64_t));
  polling.count.store(count + 1, std::memory_order_release);
  return {false, has_changed, false};
}

}  // namespace hangtrap::probes
