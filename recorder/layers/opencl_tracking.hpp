#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "recorder/layers/call_sites.hpp"
#include "recorder/layers/object_names.hpp"
#include "recorder/layers/queue_call.hpp"
#include "recorder/layers/queue_tracking.hpp"

// Tracks OpenCL's queues. Completion is reported by callbacks on the events of some commands.
namespace hangtrap::probes {

/// The layers below the recorder, for the calls that it makes itself.
extern cl_icd_dispatch lower_dispatch;

/// One call that enqueues a command.
class OpenclSubmission {
 public:
  OpenclSubmission(cl_command_queue queue, CommandRecord command, std::span<const uint64_t> waits,
                   bool is_blocking, bool blocks_until_complete, cl_event* event_output,
                   bool can_return_event);
  /// Returns the event argument for the real function.
  cl_event* get_event_output() const { return event_output_; }
  void handle_result(bool has_succeeded);

 private:
  Submission submission_;
  bool is_complete_on_return_;
  bool needs_callback_ = false;
  cl_event* event_output_;
  cl_event own_event_ = nullptr;
};

void describe_opencl_kernel(CommandRecord& command, cl_kernel kernel);
void describe_work_size(CommandRecord& command, uint64_t dimensions, const size_t* global,
                        const size_t* local);
void open_opencl_queue(cl_command_queue handle, cl_device_id device);
/// Returns the position after the commands that have been flushed.
QueuePosition flush_opencl_queue(cl_command_queue handle);
void change_queue_reference_count(cl_command_queue handle, int32_t change);
/// With `flushes`, the call flushes the queues of `events`.
void begin_event_wait(std::span<const uint64_t> events, bool flushes);

template <CallId call, class Function>
struct OpenclCallTracker;

template <CallId call, class Result, class... Arguments>
struct OpenclCallTracker<call, Result (*)(Arguments...)> {
  static constexpr const ParameterList& parameters = get_call_row(call).parameters;
  static constexpr QueueEffect effect = parameters.effect;
  static inline Result (*next)(Arguments...) = nullptr;

  static bool has_succeeded(Result result) {
    return std::is_pointer_v<Result> ? to_word(result) != 0 : to_word(result) == 0;
  }

  template <class Argument>
  static Argument replace_event_output(Argument argument, [[maybe_unused]] cl_event* event_output) {
    if constexpr (std::is_same_v<Argument, cl_event*>) return event_output;
    return argument;
  }

  static Result submit_command(Arguments... arguments) {
    const uint64_t words[] = {to_word(arguments)..., 0};
    const auto kernel = find_argument_by_type<cl_kernel>(arguments...);
    CommandRecord command{.site = find_call_site(to_word(kernel)), .kind = effect};
    if constexpr (effect == QueueEffect::kernel) describe_opencl_kernel(command, kernel);
    if constexpr (call == CallId::clEnqueueNDRangeKernel)
      describe_work_size(command, words[2], to_pointer<size_t>(words[4]), to_pointer<size_t>(words[5]));
    constexpr size_t blocking_index = parameters.find_index("blocking");
    // A blocking write can return as soon as its data has been copied.
    constexpr bool is_write = get_call_row(call).name.starts_with("clEnqueueWrite");
    // A command buffer has a list of queues, which is empty for those that it was created with.
    const std::span<const uint64_t> queues = find_list_argument<cl_command_queue*>(arguments...);
    OpenclSubmission submission(
        queues.size() == 1 ? reinterpret_cast<cl_command_queue>(queues[0])
                           : find_argument_by_type<cl_command_queue>(arguments...),
        command, find_list_argument<const cl_event*>(arguments...),
        blocking_index != parameters.count && words[blocking_index] != 0, !is_write,
        find_argument_by_type<cl_event*>(arguments...),
        call != CallId::clEnqueueMarker && (std::is_same_v<Arguments, cl_event*> || ...));
    const Result result = next(replace_event_output(arguments, submission.get_event_output())...);
    submission.handle_result(has_succeeded(result));
    return result;
  }

  static Result wait_for_events(Arguments... arguments) {
    const uint64_t words[] = {to_word(arguments)..., 0, 0};
    constexpr bool is_query = call == CallId::clGetEventInfo;
    if (is_query && (words[1] != CL_EVENT_COMMAND_EXECUTION_STATUS || words[3] == 0))
      return next(arguments...);
    const std::span<const uint64_t> events =
        is_query ? std::span(words, 1) : find_list_argument<const cl_event*>(arguments...);
    begin_event_wait(events, !is_query);
    const Result result = next(arguments...);
    const bool is_pending = is_query && has_succeeded(result) && *to_pointer<cl_int>(words[3]) > CL_COMPLETE;
    end_wait(is_pending);
    for (size_t index = 0; has_succeeded(result) && !is_pending && index < events.size(); ++index)
      complete_command(find_event_position(events[index]));
    return result;
  }

  static Result track_call(Arguments... arguments) {
    if (get_queue_table() == nullptr) return next(arguments...);
    if constexpr (submits_command(effect)) return submit_command(arguments...);
    if constexpr (effect == QueueEffect::wait_event) return wait_for_events(arguments...);
    const uint64_t words[] = {to_word(arguments)..., 0, 0, 0, 0};
    const auto queue = find_argument_by_type<cl_command_queue>(arguments...);
    const QueuePosition position = effect == QueueEffect::wait_queue || effect == QueueEffect::flush
                                       ? flush_opencl_queue(queue)
                                       : QueuePosition{};
    if (effect == QueueEffect::wait_queue) begin_wait(QueueWait::Kind::position, position);
    if (effect == QueueEffect::retain_queue || effect == QueueEffect::destroy_queue)
      change_queue_reference_count(queue, effect == QueueEffect::retain_queue ? 1 : -1);
    // Before the call, since it can run the waiting commands.
    if (EventSlot* event = effect == QueueEffect::set_event ? find_event(words[0]) : nullptr;
        event != nullptr && static_cast<cl_int>(words[1]) <= CL_COMPLETE && event->is_unset.exchange(false))
      event->is_set_by_host = true;
    const Result result = next(arguments...);
    if (effect == QueueEffect::wait_queue) end_wait();
    if (!has_succeeded(result)) return result;
    if (effect == QueueEffect::wait_queue) complete_position(position);
    if constexpr (effect == QueueEffect::create_queue)
      open_opencl_queue(result, find_argument_by_type<cl_device_id>(arguments...));
    if constexpr (effect == QueueEffect::create_event) create_unset_event(to_word(result));
    // The name is queried at the first launch.
    if (effect == QueueEffect::name_kernel && std::is_pointer_v<Result>)
      store_kernel_name(to_word(result), nullptr);
    if constexpr (call == CallId::clCreateKernelsInProgram) mark_kernel_names_stale();
    if constexpr (effect == QueueEffect::list_devices) {
      for (size_t index = 0; words[3] != 0 && words[4] != 0 &&
                             index < std::min<uint64_t>(words[2], *to_pointer<cl_uint>(words[4]));
           ++index)
        get_device_number(Api::opencl, to_pointer<uint64_t>(words[3])[index]);
    }
    return result;
  }
};

}  // namespace hangtrap::probes
