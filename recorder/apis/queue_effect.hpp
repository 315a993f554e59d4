#pragma once

#include <cstdint>
#include <iterator>
#include <string_view>

namespace hangtrap::probes {

// clang-format off
#define HANGTRAP_QUEUE_EFFECTS(X)                                                                           \
  X(none) X(kernel) X(graph) X(copy) X(fill) X(map) X(memory) X(host_function) X(wait) X(barrier) X(fence)  \
  X(blocking_copy) X(execute_lists) X(flush) X(wait_queue) X(wait_event) X(wait_context) X(record_event)    \
  X(create_queue) X(retain_queue) X(destroy_queue) X(reset_list) X(destroy_context) X(begin_capture) X(end_capture)       \
  X(create_event_pool) X(create_event) X(set_event) X(reset_event) X(reset_event_on_device) X(destroy_event) \
  X(name_kernel) X(set_group_size) X(unload_module) X(list_devices) X(record_context_event)                \
  X(create_counter_event) X(update_list)
// clang-format on

/// What a call does to the state of queues. The values from `kernel` to `blocking_copy` submit a command of
/// that kind; `memory` is any other operation on memory, and `blocking_copy` has completed when it returns.
enum class QueueEffect : uint8_t {
#define X(name) name,
  HANGTRAP_QUEUE_EFFECTS(X)
#undef X
};

inline constexpr std::string_view queue_effect_names[] = {
#define X(name) #name,
    HANGTRAP_QUEUE_EFFECTS(X)
#undef X
};

/// An unknown `name` is a compile-time error.
constexpr QueueEffect find_queue_effect(std::string_view name) {
  uint8_t index = 0;
  while (queue_effect_names[index] != name) ++index;
  return QueueEffect{index};
}

constexpr bool submits_command(QueueEffect effect) {
  return effect >= QueueEffect::kernel && effect <= QueueEffect::blocking_copy;
}

}  // namespace hangtrap::probes
