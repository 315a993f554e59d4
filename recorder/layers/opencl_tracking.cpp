#include "recorder/layers/opencl_tracking.hpp"

#include <bit>

namespace hangtrap::probes {
namespace {

/// Runs on a thread of the runtime, which must not claim a thread buffer.
void CL_CALLBACK report_completion(cl_event, cl_int, void* position) {
  complete_command(std::bit_cast<QueuePosition>(position));
}

void mark_flushed(QueuePosition position) {
  if (QueueSlot* queue = get_position_queue(position); queue != nullptr && queue->flushed < position.count)
    queue->flushed.store(queue->get_submitted_count(), std::memory_order_relaxed);
}

}  // namespace

cl_icd_dispatch lower_dispatch;

OpenclSubmission::OpenclSubmission(cl_command_queue queue, CommandRecord command,
                                   std::span<const uint64_t> waits, bool is_blocking,
                                   bool blocks_until_complete, cl_event* event_output, bool can_return_event)
    : is_complete_on_return_(is_blocking && blocks_until_complete), event_output_(event_output) {
  QueueSlot* slot = find_queue(Api::opencl, to_word(queue));
  if (slot == nullptr) return;
  for (const uint64_t event : waits) add_dependency(command, event);
  if (is_blocking && command.kind == QueueEffect::copy) command.kind = QueueEffect::blocking_copy;
  submission_ = begin_submission(*slot, command);
  const uint64_t count = submission_.index + 1;
  if (is_blocking) mark_flushed(make_position(*slot, count));
  needs_callback_ =
      can_return_event && !is_complete_on_return_ &&
      (slot->identity.order == QueueOrder::unordered ||
       (submission_.is_exclusive && acquire_marker(*slot, count, true, slot->last_submit_ticks)));
  if (needs_callback_ && event_output == nullptr) event_output_ = &own_event_;
}

void OpenclSubmission::handle_result(bool has_succeeded) {
  const bool has_event = has_succeeded && event_output_ != nullptr;
  if (submission_.queue == nullptr) {
    if (has_event) create_event(to_word(*event_output_));
    return;
  }
  QueueSlot& queue = *submission_.queue;
  const QueuePosition position = make_position(queue, submission_.index + 1);
  // The completion of a concurrent command implies nothing about the others.
  const bool is_ordered = submission_.is_exclusive || queue.identity.order == QueueOrder::unordered;
  if (has_event && needs_callback_ &&
      lower_dispatch.clSetEventCallback(*event_output_, CL_COMPLETE, report_completion,
                                        std::bit_cast<void*>(position)) == CL_SUCCESS)
    confirm_marker(queue, position.count);
  if (has_event && event_output_ == &own_event_) {
    lower_dispatch.clReleaseEvent(own_event_);
  } else if (has_event) {
    create_event(to_word(*event_output_))
        .position.store(is_ordered ? position : QueuePosition{}, std::memory_order_release);
  }
  end_submission(submission_, has_succeeded);
  if (is_complete_on_return_ && has_succeeded && is_ordered) complete_command(position);
}

void describe_opencl_kernel(CommandRecord& command, cl_kernel kernel) {
  KernelName name = find_kernel_name(to_word(kernel));
  if (kernel != nullptr && (name.text == 0 || name.may_be_stale)) {
    char text[max_text_length];
    const bool is_known = lower_dispatch.clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof text, text,
                                                         nullptr) == CL_SUCCESS;
    name = store_kernel_name(to_word(kernel), is_known ? text : nullptr);
  }
  command.kernel = name.text;
}

void describe_work_size(CommandRecord& command, uint64_t dimensions, const size_t* global,
                        const size_t* local) {
  if (global == nullptr || local == nullptr || dimensions > 3) return;
  for (size_t axis = 0; axis < 3; ++axis) {
    command.grid[axis] = axis < dimensions ? count_work_groups(global[axis], local[axis]) : 1;
    command.block[axis] = static_cast<uint16_t>(axis < dimensions ? local[axis] : 1);
  }
}

void open_opencl_queue(cl_command_queue handle, cl_device_id device) {
  cl_command_queue_properties properties = 0;
  lower_dispatch.clGetCommandQueueInfo(handle, CL_QUEUE_PROPERTIES, sizeof properties, &properties, nullptr);
  if (QueueSlot* stale = find_queue(Api::opencl, to_word(handle))) stale->is_open = false;
  open_queue({Api::opencl,
              (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0 ? QueueOrder::unordered
                                                                         : QueueOrder::in_order,
              get_device_number(Api::opencl, to_word(device)), to_word(handle)});
}

QueuePosition flush_opencl_queue(cl_command_queue handle) {
  const QueueSlot* queue = find_queue(Api::opencl, to_word(handle));
  if (queue == nullptr) return {};
  mark_flushed(make_position(*queue, queue->get_submitted_count()));
  return get_end_position(*queue);
}

void change_queue_reference_count(cl_command_queue handle, int32_t change) {
  QueueSlot* queue = find_queue(Api::opencl, to_word(handle));
  if (queue == nullptr || (queue->reference_count += change) > 0) return;
  flush_opencl_queue(handle);
  queue->is_open = false;
}

void begin_event_wait(std::span<const uint64_t> events, bool flushes) {
  CommandRecord pending{};
  for (const uint64_t event : events) {
    if (flushes) mark_flushed(find_event_position(event));
    add_dependency(pending, event);
  }
  // With several incomplete events, any of them can be the one that the call still waits for.
  begin_wait(pending.dependencies[1].event == 0 ? QueueWait::Kind::command : QueueWait::Kind::submission,
             pending.dependencies[0].position);
}

}  // namespace hangtrap::probes
