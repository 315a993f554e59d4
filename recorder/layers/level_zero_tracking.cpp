#include "recorder/layers/level_zero_tracking.hpp"

#include "recorder/layers/handle_map.hpp"

namespace hangtrap::probes {
namespace {

/// Newer than the oldest supported header.
constexpr uint32_t in_order_queue_flag = 2;
constexpr uint32_t query_true_status = 0x78000022;

std::atomic<int> graph_capture_count;

/// Three 16-bit sizes.
HandleMap<1 << 14> group_sizes;
/// The flags of each event pool, with the highest bit set.
HandleMap<1 << 12> event_pool_flags;

QueueSlot* find_level_zero_queue(uint64_t handle) {
  return find_queue(Api::level_zero, handle);
}

/// Returns null also if the commands that are appended to the list go into a graph. A list can join a capture
/// by waiting for an event, so only the driver knows.
QueueSlot* find_target_queue(const LevelZeroCall& call) {
  QueueSlot* queue = find_level_zero_queue(call.words[0]);
  const bool is_capturing =
      queue != nullptr && graph_capture_count != 0 && call.is_list_call && query_graph_capture != nullptr &&
      query_graph_capture(reinterpret_cast<ze_command_list_handle_t>(call.words[0])) == query_true_status;
  return is_capturing ? nullptr : queue;
}

/// `event` can be signalled by a command that is not tracked.
void mark_event_signalled_elsewhere(uint64_t event) {
  if (EventSlot* slot = find_event(event)) slot->has_signalling_command = true, slot->is_unset = false;
}

/// The state of `event` will no longer reflect the command that last signalled it.
void detach_event(EventSlot& event) {
  const QueuePosition position = event.position.exchange({});
  QueueSlot* queue = get_position_queue(position);
  if (CommandRecord* command = queue != nullptr ? find_command(*queue, position.count - 1) : nullptr)
    command->is_tracked = false;
}

Submission submit_to_queue(QueueSlot& queue, CommandRecord command) {
  EventSlot* event = command.signal != 0 ? find_event(command.signal) : nullptr;
  // An extension function of the driver can have created it.
  if (command.signal != 0 && event == nullptr) event = &create_event(command.signal);
  const bool is_executed = queue.identity.order != QueueOrder::command_list;
  if (is_executed) {
    const CommandRecord listed = command;
    command.submit_ticks = 0;
    std::ranges::fill(command.dependencies, CommandDependency{});
    for (const CommandDependency& dependency : listed.dependencies) {
      if (dependency.event != 0) add_dependency(command, dependency.event);
    }
    command.is_tracked = event != nullptr && event->is_observable;
  }
  const Submission submission = begin_submission(queue, command);
  if (event == nullptr) return submission;
  event->has_signalling_command = true;
  event->is_unset = false;
  if (!is_executed) return submission;
  detach_event(*event);
  event->position = make_position(queue, submission.index + 1);
  if (command.is_tracked) start_event_poller();
  return submission;
}

Submission append_command(const LevelZeroCall& call) {
  QueueSlot* list = find_target_queue(call);
  if (list == nullptr) return mark_event_signalled_elsewhere(call.event), Submission{};
  // A wait without events is for an external semaphore.
  const bool waits_for_events = call.effect == QueueEffect::wait && !call.waits.empty();
  CommandRecord command{.kernel = call.kernel != 0 ? find_kernel_name(call.kernel).text : 0,
                        .site = find_call_site(call.kernel),
                        .kind = waits_for_events ? QueueEffect::barrier : call.effect,
                        .signal = call.event};
  if (call.group_count != nullptr) {
    memcpy(command.grid, call.group_count, sizeof command.grid);
    const uint64_t sizes = group_sizes.find_value(call.kernel);
    memcpy(command.block, &sizes, sizeof command.block);
    for (size_t axis = 0; call.group_size != nullptr && axis < 3; ++axis)
      command.block[axis] = static_cast<uint16_t>(call.group_size->sizes[axis]);
  }
  // The events of a regular list are resolved when it is executed.
  const bool is_executed = list->identity.order != QueueOrder::command_list;
  for (size_t index = 0; index < call.waits.size(); ++index) {
    if (is_executed) add_dependency(command, call.waits[index]);
    if (!is_executed && index < max_dependency_count) command.dependencies[index].event = call.waits[index];
  }
  command.has_more_dependencies |= !is_executed && call.waits.size() > max_dependency_count;
  return submit_to_queue(*list, command);
}

/// Before the real call, which blocks if the queue is synchronous. Returns the first command.
Submission execute_command_lists(const LevelZeroCall& call) {
  QueueSlot* queue = find_target_queue(call);
  if (queue == nullptr || call.words[2] == 0) return mark_event_signalled_elsewhere(call.event), Submission{};
  const Submission first{queue, queue->get_submitted_count()};
  const auto submit = [&](const CommandRecord& command) {
    end_submission(submit_to_queue(*queue, command), true);
  };
  if (!call.waits.empty()) {
    CommandRecord barrier{.kind = QueueEffect::barrier};
    for (const uint64_t event : call.waits) add_dependency(barrier, event);
    submit(barrier);
  }
  for (const uint64_t handle : std::span(to_pointer<uint64_t>(call.words[2]), call.words[1])) {
    QueueSlot* list = find_level_zero_queue(handle);
    if (list == nullptr) {
      submit({.kind = QueueEffect::graph});
      continue;
    }
    for (uint64_t index = list->completed; index < list->get_submitted_count(); ++index) {
      const CommandRecord* command = find_command(*list, index);
      if (command == nullptr || !command->is_complete)
        submit(command != nullptr ? *command : CommandRecord{.kind = QueueEffect::graph});
    }
  }
  if (call.event != 0 && call.is_list_call) {
    submit({.kind = QueueEffect::barrier, .signal = call.event});
  } else if (call.event != 0) {
    if (find_event(call.event) == nullptr) create_event(call.event).is_observable = true;
    submit({.kind = QueueEffect::fence, .signal = call.event});
  }
  begin_wait(QueueWait::Kind::submission, get_end_position(*queue));
  return first;
}

void open_level_zero_queue(const LevelZeroCall& call) {
  const uint64_t handle = *to_pointer<uint64_t>(call.words[3]);
  const QueueOrder order = call.queue_description == nullptr ? QueueOrder::command_list
                           : (call.queue_description->flags & in_order_queue_flag) != 0
                               ? QueueOrder::in_order
                               : QueueOrder::unordered;
  if (QueueSlot* stale = find_level_zero_queue(handle)) stale->is_open = false;
  open_queue(
      {Api::level_zero, order, get_device_number(Api::level_zero, call.words[1]), handle, 0, call.words[1]});
}

void change_event(const LevelZeroCall& call) {
  EventSlot* event = find_event(call.event);
  if (event == nullptr) return;
  if (call.effect == QueueEffect::set_event) {
    event->is_unset = false;
    event->is_set_by_host = true;
    return;
  }
  const EventPollerLock lock;
  detach_event(*event);
  event->is_set_by_host = false;
  event->is_unset = call.effect == QueueEffect::reset_event && !event->has_signalling_command;
  if (call.effect == QueueEffect::reset_event_on_device) event->is_observable = false;
  if (call.effect == QueueEffect::destroy_event) event->key = 0;
}

void create_level_zero_event(const LevelZeroCall& call) {
  const uint64_t flags = event_pool_flags.find_value(call.words[0]);
  EventSlot& event = create_unset_event(*to_pointer<uint64_t>(call.words[2]));
  event.is_observable = (flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE) != 0;
  // Another process can signal a shared event.
  if ((flags & ZE_EVENT_POOL_FLAG_IPC) != 0) event.has_signalling_command = true, event.is_unset = false;
}

/// Such an event needs no reset, and the host cannot set it.
void create_counter_event(const LevelZeroCall& call) {
  using Description = level_zero_signatures::CounterEventDescription;
  const auto* description = to_pointer<Description>(call.words[2]);
  create_event(*to_pointer<uint64_t>(call.words[3])).is_observable =
      description != nullptr && (description->flags & Description::host_visible_flag) != 0;
}

/// After an update of its kernels or events, an execution of the list counts as one command.
void forget_list_commands(const LevelZeroCall& call) {
  mark_event_signalled_elsewhere(call.event);
  QueueSlot* list = find_level_zero_queue(call.words[0]);
  if (list == nullptr) return;
  complete_position(make_position(*list, list->get_submitted_count()));
  list->is_open = false;
}

}  // namespace

ze_result_t track_device_wait(ze_device_handle_t device, ze_result_t (*synchronize)(ze_device_handle_t)) {
  const QueueTable& table = *get_queue_table();
  QueuePosition positions[max_queue_count];
  size_t position_count = 0;
  for (size_t index = 0; index < std::min<size_t>(table.used_slot_count, max_queue_count); ++index) {
    const QueueSlot& queue = table.queues[index];
    if (is_own_queue(queue) && queue.identity.api == Api::level_zero &&
        queue.identity.order != QueueOrder::command_list && queue.identity.context == to_word(device))
      positions[position_count++] = get_end_position(queue);
  }
  begin_context_wait(QueueWait::Kind::context, Api::level_zero, to_word(device));
  const ze_result_t status = synchronize(device);
  end_wait();
  if (status == ZE_RESULT_SUCCESS) std::for_each_n(positions, position_count, complete_position);
  return status;
}

Submission begin_level_zero_call(const LevelZeroCall& call) {
  if (submits_command(call.effect)) return append_command(call);
  if (call.effect == QueueEffect::execute_lists) return execute_command_lists(call);
  if (call.effect >= QueueEffect::set_event && call.effect <= QueueEffect::destroy_event) change_event(call);
  if (call.effect == QueueEffect::wait_event)
    begin_wait(QueueWait::Kind::command, find_event_position(call.event));
  if (call.effect != QueueEffect::wait_queue && call.effect != QueueEffect::reset_list &&
      call.effect != QueueEffect::destroy_queue)
    return {};
  QueueSlot* queue = find_level_zero_queue(call.words[0]);
  if (queue == nullptr ||
      (call.effect == QueueEffect::wait_queue && queue->identity.order == QueueOrder::command_list))
    return {};
  const QueuePosition end = make_position(*queue, queue->get_submitted_count());
  // The program must ensure that the device has finished with what it resets or destroys.
  call.effect == QueueEffect::wait_queue ? begin_wait(QueueWait::Kind::position, end)
                                         : complete_position(end);
  if (call.effect == QueueEffect::destroy_queue) queue->is_open = false;
  return {queue, end.count};
}

void end_level_zero_call(const LevelZeroCall& call, const Submission& submission, ze_result_t status) {
  const bool has_succeeded = status == ZE_RESULT_SUCCESS;
  if (submits_command(call.effect) && submission.queue != nullptr) end_submission(submission, has_succeeded);
  if (call.effect == QueueEffect::wait_queue || call.effect == QueueEffect::wait_event ||
      call.effect == QueueEffect::execute_lists)
    end_wait(status == ZE_RESULT_NOT_READY);
  if (call.effect == QueueEffect::execute_lists && submission.queue != nullptr && !has_succeeded) {
    for (uint64_t index = submission.index; index < submission.queue->get_submitted_count(); ++index) {
      if (CommandRecord* command = find_command(*submission.queue, index)) command->is_complete = true;
    }
  }
  if (!has_succeeded) return;
  const uint64_t* words = call.words;
  switch (call.effect) {
    case QueueEffect::wait_queue:
      if (submission.queue != nullptr) complete_position(make_position(*submission.queue, submission.index));
      return;
    case QueueEffect::wait_event:
      return complete_command(find_event_position(call.event));
    case QueueEffect::create_queue:
      return open_level_zero_queue(call);
    case QueueEffect::create_event:
      return create_level_zero_event(call);
    case QueueEffect::create_counter_event:
      return create_counter_event(call);
    case QueueEffect::begin_capture:
      return void(++graph_capture_count);
    case QueueEffect::end_capture:
      return void(--graph_capture_count);
    case QueueEffect::update_list:
      return forget_list_commands(call);
    case QueueEffect::create_event_pool:
      return event_pool_flags.store_value(
          *to_pointer<uint64_t>(words[4]),
          to_pointer<ze_event_pool_desc_t>(words[1])->flags | uint64_t{1} << 63);
    case QueueEffect::name_kernel:
      store_kernel_name(*to_pointer<uint64_t>(words[2]), to_pointer<ze_kernel_desc_t>(words[1])->pKernelName);
      return;
    case QueueEffect::set_group_size:
      return group_sizes.store_value(call.kernel, words[1] | words[2] << 16 | words[3] << 32);
    case QueueEffect::list_devices:
      for (size_t index = 0; words[2] != 0 && index < *to_pointer<uint32_t>(words[1]); ++index)
        get_device_number(Api::level_zero, to_pointer<uint64_t>(words[2])[index]);
      return;
    default:
      return;
  }
}

}  // namespace hangtrap::probes
