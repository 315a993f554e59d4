#pragma once

#include <level_zero/ze_api.h>

// The types of the NEWER rows of level_zero.def. Pointers that the recorder does not follow are `void*`.
namespace hangtrap::probes::level_zero_signatures {

/// ze_group_size_t.
struct GroupSize {
  uint32_t sizes[3];
};

/// ze_event_counter_based_desc_t.
struct CounterEventDescription {
  static constexpr uint32_t host_visible_flag = 4;

  uint32_t stype;
  const void* next;
  uint32_t flags;
};

/// Ends with the event that the command signals and the events that it waits for.
template <class... Arguments>
using Command = ze_result_t(Arguments..., ze_event_handle_t, uint32_t, ze_event_handle_t*);
using List = ze_command_list_handle_t;

using zeDeviceSynchronize = ze_result_t(ze_device_handle_t);
using zeCommandQueueSignalExternalSemaphoreExt = Command<ze_command_queue_handle_t, uint32_t, void*, void*>;
using zeCommandQueueWaitExternalSemaphoreExt = zeCommandQueueSignalExternalSemaphoreExt;
using zeCommandListHostSynchronize = ze_result_t(List, uint64_t);
using zeCommandListAppendSignalExternalSemaphoreExt = Command<List, uint32_t, void*, void*>;
using zeCommandListAppendWaitExternalSemaphoreExt = zeCommandListAppendSignalExternalSemaphoreExt;
using zeCommandListAppendLaunchKernelWithParameters =
    Command<List, ze_kernel_handle_t, const ze_group_count_t*, void*>;
using zeCommandListAppendLaunchKernelWithArguments =
    Command<List, ze_kernel_handle_t, ze_group_count_t, GroupSize, void*, void*>;
using zeCommandListAppendMemoryCopyWithParameters = Command<List, void*, void*, size_t, void*>;
using zeCommandListAppendMemoryFillWithParameters = Command<List, void*, void*, size_t, size_t, void*>;
using zeCommandListImmediateAppendCommandListsWithParameters = Command<List, uint32_t, List*, void*>;
using zeCommandListImmediateAppendCommandListsExp = Command<List, uint32_t, List*>;
using zeCommandListBeginGraphCaptureExt = ze_result_t(List, void*);
using zeCommandListBeginCaptureIntoGraphExt = ze_result_t(List, void*, void*);
using zeCommandListEndGraphCaptureExt = ze_result_t(List, void*, void*);
using zeCommandListAppendGraphExt = Command<List, void*, void*>;
using zeCommandListAppendHostFunction = Command<List, void*, void*, void*>;
using zeCommandListAppendSignalEventWithParameters = ze_result_t(List, void*, ze_event_handle_t);
using zeCommandListAppendWaitOnEventsWithParameters = ze_result_t(List, void*, uint32_t, ze_event_handle_t*);
using zeCommandListUpdateMutableCommandSignalEventExt = ze_result_t(List, uint64_t, ze_event_handle_t);
using zeCommandListUpdateMutableCommandSignalEventExp = zeCommandListUpdateMutableCommandSignalEventExt;
using zeCommandListUpdateMutableCommandWaitEventsExt = ze_result_t(List, uint64_t, uint32_t, void*);
using zeCommandListUpdateMutableCommandWaitEventsExp = zeCommandListUpdateMutableCommandWaitEventsExt;
using zeCommandListUpdateMutableCommandKernelsExt = ze_result_t(List, uint32_t, void*, void*);
using zeCommandListUpdateMutableCommandKernelsExp = zeCommandListUpdateMutableCommandKernelsExt;
using zeCommandListCreateCloneExp = ze_result_t(List, List*);
using zeEventCounterBasedCreate = ze_result_t(ze_context_handle_t, ze_device_handle_t,
                                              const CounterEventDescription*, ze_event_handle_t*);
using zeGraphInstantiateExt = ze_result_t(void*, void*, void*);
using zeRTASBuilderCommandListAppendCopyExt = Command<List, void*, void*, size_t>;

}  // namespace hangtrap::probes::level_zero_signatures
