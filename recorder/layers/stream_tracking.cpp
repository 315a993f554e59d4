#include "recorder/layers/stream_tracking.hpp"

#include <sched.h>

#include "evidence/gpu_apis.hpp"
#include "recorder/layers/call_sites.hpp"
#include "recorder/layers/handle_map.hpp"
#include "recorder/layers/object_names.hpp"
#include "recorder/layers/stream_runtime.hpp"

namespace hangtrap::probes {
namespace {

constexpr int not_ready_status = static_cast<int>(*cuda_descriptor.not_ready_status);
constexpr int capture_invalidated_status = 901;
constexpr int capture_unjoined_status = 904;
/// With more incomplete commands a stream may be full, and a marker would then block.
constexpr uint64_t max_tail_marker_backlog = 400;
/// About 15 ms. A stream that is polled this long after its last command gets a marker.
constexpr uint64_t min_polled_stream_idle_ticks = 1 << 25;

/// While a capture is active, no markers are enqueued.
std::atomic<int> active_capture_count;
/// The calls that are enqueuing a marker on a stream that is not their argument.
std::atomic<int> tail_marker_call_count;
/// The legacy or blocking stream that received the latest command.
std::atomic<QueueSlot*> last_synchronizing_queue;

uint64_t get_stream_scope(uint64_t stream, uint64_t context) {
  return stream == legacy_stream       ? context
         : stream == per_thread_stream ? mix_key(context, thread_recording_state.thread_buffer->owner.tid)
                                       : 0;
}

QueueSlot* find_stream_queue(const StreamCall& call) {
  return find_queue(call.api, call.stream, get_stream_scope(call.stream, call.current_context));
}

[[gnu::cold, gnu::noinline]] QueueSlot* create_stream_queue(const StreamCall& call) {
  const StreamProperties properties = query_stream_properties(call.api, call.stream, call.current_context);
  const QueueOrder order = call.stream == legacy_stream ? QueueOrder::legacy_stream
                           : properties.is_blocking     ? QueueOrder::blocking_stream
                                                        : QueueOrder::in_order;
  return open_queue({call.api, order, properties.device, call.stream,
                     get_stream_scope(call.stream, call.current_context), properties.context});
}

QueueSlot* open_stream_queue(const StreamCall& call) {
  if (call.current_context == 0 || (active_capture_count != 0 && is_stream_capturing(call.api, call.stream)))
    return nullptr;
  QueueSlot* queue = find_stream_queue(call);
  return queue != nullptr ? queue : create_stream_queue(call);
}

template <class Visit>
void for_each_own_queue(Api api, Visit visit) {
  QueueTable& table = *get_queue_table();
  for (size_t index = 0; index < table.used_slot_count; ++index) {
    QueueSlot& queue = table.queues[index];
    if (is_own_queue(queue) && queue.identity.api == api) visit(queue);
  }
}

void enqueue_marker(QueueSlot& queue, uint64_t count, bool is_prioritized, uint64_t current_context,
                    uint64_t now) {
  if (active_capture_count != 0 || queue.identity.context != current_context ||
      !acquire_marker(queue, count, is_prioritized, now))
    return;
  const uint64_t start_ticks = read_ticks();
  if (enqueue_marker_write(queue.identity.api, current_context, queue.identity.handle,
                           make_position(queue, count).queue_number - 1U, static_cast<uint32_t>(count)))
    confirm_marker(queue, count);
  if (!is_prioritized) charge_marker_duration(read_ticks() - start_ticks, now);
}

/// Enqueues a marker after the last command of `queue`, which another thread may be using.
[[gnu::noinline]] void enqueue_tail_marker(QueueSlot& queue, uint64_t current_context) {
  uint64_t state = queue.submission_state;
  const uint64_t count = state / QueueSlot::one_command;
  if (count <= std::max<uint64_t>(queue.completed, queue.last_marker_count) ||
      count - queue.completed > max_tail_marker_backlog || state % QueueSlot::one_command != 0 ||
      queue.identity.scope != get_stream_scope(queue.identity.handle, current_context) ||
      !queue.submission_state.compare_exchange_strong(state, state + 1))
    return;
  ++tail_marker_call_count;
  if (queue.is_open)
    enqueue_marker(queue, count, queue.is_last_command_prioritized, current_context, read_ticks());
  --tail_marker_call_count;
  --queue.submission_state;
}

void wait_for_tail_markers() {
  while (tail_marker_call_count != 0) sched_yield();
}

/// Commands of the legacy stream and of blocking streams wait for each other, and so do markers. A marker
/// that followed a command of the other kind would report that command's completion as well, so each stream
/// gets its marker before such a command, or not at all.
void order_synchronizing_streams(QueueSlot& queue, uint64_t current_context) {
  if (queue.identity.order == QueueOrder::in_order ||
      last_synchronizing_queue.load(std::memory_order_relaxed) == &queue)
    return;
  const QueueSlot* previous = last_synchronizing_queue.exchange(&queue);
  if (previous == nullptr || (previous->identity.order == queue.identity.order &&
                              previous->identity.context == queue.identity.context))
    return;
  for_each_own_queue(queue.identity.api, [&](QueueSlot& other) {
    if (!is_implicitly_ordered(queue.identity, other.identity)) return;
    enqueue_tail_marker(other, current_context);
    other.last_marker_count = other.get_submitted_count();
  });
}

void close_queue(QueueSlot& queue) {
  queue.is_open = false;
  wait_for_tail_markers();
}

/// Without a context argument, the call destroys the primary context of a device.
void close_context_queues(const StreamCall& call) {
  mark_kernel_names_stale();
  if (call.api == Api::cuda && call.context_argument == 0 && is_primary_context_active(call.device)) return;
  for_each_own_queue(call.api, [&](QueueSlot& queue) {
    const bool is_destroyed = call.api == Api::hip         ? queue.identity.context == call.current_context
                              : call.context_argument != 0 ? queue.identity.context == call.context_argument
                                                           : queue.identity.device == call.device;
    if (is_destroyed) close_queue(queue), queue.completed = queue.get_submitted_count();
  });
}

KernelName get_launched_kernel_name(const StreamCall& call) {
  if (call.function == 0) return {};
  const KernelName known = find_kernel_name(call.function);
  if (known.text != 0 && !known.may_be_stale) return known;
  const char* name = query_kernel_name(call.api, call.function, call.is_host_stub);
  return name != nullptr ? store_kernel_name(call.function, name) : known;
}

}  // namespace

StreamCallTracker::StreamCallTracker(const StreamCall& call)  // NOLINT(*-member-init)
    : call_(call), is_recorded_(get_queue_table() != nullptr) {
  if (call.effect == QueueEffect::begin_capture) ++active_capture_count, wait_for_tail_markers();
  if (!is_recorded_) return;
  if (submits_command(call.effect)) submit_command();
  if (call.effect == QueueEffect::record_event) record_event();
  // The event follows the commands of several streams, so it has no position.
  if (call.effect == QueueEffect::record_context_event) create_event(call.signalled_event);
  if (call.effect == QueueEffect::wait_queue) begin_stream_wait();
  if (call.effect == QueueEffect::wait_context) begin_device_wait();
  if (call.effect == QueueEffect::wait_event)
    begin_wait(QueueWait::Kind::position,
               positions_[position_count_++] = find_event_position(call.awaited_event));
  if (QueueSlot* queue = call.effect == QueueEffect::destroy_queue ? find_stream_queue(call) : nullptr) {
    enqueue_tail_marker(*queue, call.current_context);
    close_queue(*queue);
  }
}

// Flattened: a framework evicts this code from the caches between launches, so it must be contiguous.
[[gnu::flatten, gnu::noinline]] void StreamCallTracker::submit_command() {
  QueueSlot* queue = open_stream_queue(call_);
  if (queue == nullptr) return;
  const KernelName name = get_launched_kernel_name(call_);
  auto command = make_zeroed<CommandRecord>();
  command.submit_ticks = call_.start_ticks;
  command.kernel = name.text;
  command.site = find_call_site(call_.function);
  command.kind = call_.effect;
  for (size_t axis = 0; axis < 3; ++axis)
    command.grid[axis] = call_.grid[axis], command.block[axis] = static_cast<uint16_t>(call_.block[axis]);
  if (call_.awaited_event != 0) [[unlikely]] {
    add_dependency(command, call_.awaited_event);
    if (command.dependencies[0].event == 0) command.kind = QueueEffect::barrier;
  }
  order_synchronizing_streams(*queue, call_.current_context);
  submission_ = begin_submission(*queue, command);
  const bool is_prioritized = (command.kind == QueueEffect::kernel && !name.is_library_kernel) ||
                              command.kind == QueueEffect::graph || command.kind == QueueEffect::wait ||
                              command.kind == QueueEffect::host_function;
  // The marker for a command precedes the next one, when it is known whether that is a dependent launch.
  if (submission_.is_exclusive && !call_.is_dependent_launch)
    enqueue_marker(*queue, submission_.index, is_prioritized || queue->is_last_command_prioritized,
                   call_.current_context, call_.start_ticks);
  queue->is_last_command_prioritized = is_prioritized;
  if (submission_.is_exclusive && call_.effect == QueueEffect::blocking_copy)
    positions_[position_count_++] = make_position(*queue, submission_.index + 1);
}

void StreamCallTracker::record_event() {
  QueueSlot* queue = open_stream_queue(call_);
  if (queue != nullptr) {
    order_synchronizing_streams(*queue, call_.current_context);
    enqueue_tail_marker(*queue, call_.current_context);
  }
  create_event(call_.signalled_event)
      .position.store(queue != nullptr ? get_end_position(*queue) : QueuePosition{},
                      std::memory_order_release);
}

void StreamCallTracker::begin_stream_wait() {
  const bool is_blocking = call_.category != CallCategory::poll;
  QueueSlot* queue = is_blocking ? open_stream_queue(call_) : find_stream_queue(call_);
  if (queue == nullptr) return;
  if (is_blocking && call_.stream == legacy_stream)
    order_synchronizing_streams(*queue, call_.current_context);
  if (is_blocking) enqueue_tail_marker(*queue, call_.current_context);
  begin_wait(QueueWait::Kind::position, positions_[position_count_++] = get_end_position(*queue));
}

void StreamCallTracker::begin_device_wait() {
  const uint64_t context = call_.context_argument != 0 ? call_.context_argument : call_.current_context;
  const bool is_deallocation = call_.category == CallCategory::reference_count;
  for_each_own_queue(call_.api, [&](QueueSlot& queue) {
    if (queue.identity.context != context || queue.completed >= queue.get_submitted_count()) return;
    enqueue_tail_marker(queue, call_.current_context);
    if (!is_deallocation && position_count_ < std::size(positions_))
      positions_[position_count_++] = get_end_position(queue);
  });
  begin_context_wait(is_deallocation ? QueueWait::Kind::deallocation : QueueWait::Kind::context, call_.api,
                     context);
}

void StreamCallTracker::handle_status(int status) {
  const QueueEffect effect = call_.effect;
  if ((effect == QueueEffect::begin_capture && status != 0) ||
      (effect == QueueEffect::end_capture && active_capture_count > 0 &&
       (status == 0 || status == capture_invalidated_status || status == capture_unjoined_status)))
    --active_capture_count;
  if (!is_recorded_) return;
  if (submission_.queue != nullptr) end_submission(submission_, status == 0);
  if (effect >= QueueEffect::wait_queue && effect <= QueueEffect::wait_context)
    end_wait(status == not_ready_status);
  if (effect == QueueEffect::wait_queue && status == not_ready_status) {
    // Before the query, a marker would make an idle stream appear busy.
    QueueSlot* queue = find_stream_queue(call_);
    if (queue != nullptr && read_ticks() - queue->last_submit_ticks > min_polled_stream_idle_ticks)
      enqueue_tail_marker(*queue, call_.current_context);
  }
  if (status != 0) return;
  for (size_t index = 0; index < position_count_; ++index) complete_position(positions_[index]);
  if (submits_command(effect) && call_.signalled_event != 0)
    create_event(call_.signalled_event).position =
        submission_.queue != nullptr ? make_position(*submission_.queue, submission_.index + 1)
                                     : QueuePosition{};
  if (effect == QueueEffect::destroy_context) close_context_queues(call_);
  if (effect == QueueEffect::unload_module) mark_kernel_names_stale();
  if (call_.output == nullptr) return;
  // A new object can have the handle of one whose destruction was not recorded.
  if (QueueSlot* stale = effect == QueueEffect::create_queue ? find_queue(call_.api, *call_.output) : nullptr)
    close_queue(*stale);
  if (effect == QueueEffect::create_event) create_event(*call_.output).is_set_by_host = true;
  if (effect == QueueEffect::name_kernel)
    call_.name != nullptr ? void(store_kernel_name(*call_.output, call_.name))
                          : copy_kernel_name(*call_.output, call_.original_kernel);
}

}  // namespace hangtrap::probes
