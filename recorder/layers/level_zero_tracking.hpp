#pragma once

#include <level_zero/ze_api.h>

#include "recorder/layers/call_sites.hpp"
#include "recorder/layers/level_zero_poller.hpp"
#include "recorder/layers/level_zero_signatures.hpp"
#include "recorder/layers/object_names.hpp"
#include "recorder/layers/queue_call.hpp"
#include "recorder/layers/queue_tracking.hpp"

// Tracks Level Zero's queues and immediate command lists. It adds no command, since a barrier would change
// which commands overlap, so completion is known only from the program's own events, fences and waits.
namespace hangtrap::probes {

/// The arguments of a call that matter to the state of queues.
struct LevelZeroCall {
  QueueEffect effect;
  /// All arguments, followed by zeros.
  const uint64_t* words;
  /// The event or fence that the call signals, waits for or changes.
  uint64_t event;
  std::span<const uint64_t> waits;
  uint64_t kernel;
  const ze_group_count_t* group_count;
  /// Null unless the launch has its own, instead of the kernel's.
  const level_zero_signatures::GroupSize* group_size;
  const ze_command_queue_desc_t* queue_description;
  /// The first argument is a command list, not a command queue.
  bool is_list_call;
};

/// zeCommandListIsGraphCaptureEnabledExt below the recorder, or null if the loader lacks it.
inline ze_result_t (*query_graph_capture)(ze_command_list_handle_t) = nullptr;

/// Calls `synchronize`, which waits for all queues of `device`.
ze_result_t track_device_wait(ze_device_handle_t device, ze_result_t (*synchronize)(ze_device_handle_t));

/// Called before the real function. The result is passed to end_level_zero_call.
Submission begin_level_zero_call(const LevelZeroCall& call);
void end_level_zero_call(const LevelZeroCall& call, const Submission& submission, ze_result_t status);

template <CallId call, class Function>
struct LevelZeroCallTracker;

template <CallId call, class... Arguments>
struct LevelZeroCallTracker<call, ze_result_t (*)(Arguments...)> {
  static inline ze_result_t (*next)(Arguments...) = nullptr;

  static ze_result_t track_call(Arguments... arguments) {
    if (get_queue_table() == nullptr) return next(arguments...);
    constexpr QueueEffect effect = get_call_row(call).parameters.effect;
    if constexpr (effect == QueueEffect::wait_context) return track_device_wait(arguments..., next);
    const uint64_t words[] = {to_word(arguments)..., 0, 0, 0, 0};
    // The group count of an indirect launch is in device memory, and its row has no parameters.
    const ze_group_count_t* group_count = get_call_row(call).parameters.count != 0
                                              ? find_argument_by_type<const ze_group_count_t*>(arguments...)
                                              : nullptr;
    const LevelZeroCall description{
        effect,
        words,
        to_word(find_argument_by_type<ze_event_handle_t>(arguments...)) |
            to_word(find_argument_by_type<ze_fence_handle_t>(arguments...)),
        submits_command(effect) || effect == QueueEffect::execute_lists
            ? find_list_argument<ze_event_handle_t*>(arguments...)
            : std::span<const uint64_t>(),
        to_word(find_argument_by_type<ze_kernel_handle_t>(arguments...)),
        group_count != nullptr ? group_count : find_argument_address<ze_group_count_t>(arguments...),
        find_argument_address<level_zero_signatures::GroupSize>(arguments...),
        find_argument_by_type<const ze_command_queue_desc_t*>(arguments...),
        find_type_index<ze_command_list_handle_t, Arguments...>() == 0};
    const Submission submission = begin_level_zero_call(description);
    const ze_result_t status = next(arguments...);
    end_level_zero_call(description, submission, status);
    return status;
  }
};

}  // namespace hangtrap::probes
