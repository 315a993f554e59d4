#include "analysis/calls/call_digest.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

#include "analysis/calls/gpu_objects.hpp"

namespace hangtrap::analysis {
namespace {

constexpr size_t max_calls_per_thread = 12;
constexpr size_t max_digest_thread_count = 32;
constexpr size_t max_digest_allocation_count = 20;

std::string format_object_label(const Operand& operand, size_t value_index,
                                const std::vector<GpuObject>& objects) {
  const uint64_t number = operand.numbers[value_index];
  if (value_index >= operand.objects.size() || !operand.objects[value_index])
    return operand.kind == OperandKind::memory ? "host memory" : fmt::format("{:#x}", number);
  const GpuObject& object = objects[*operand.objects[value_index]];
  return fmt::format("{} {}{}", object.get_kind(), object.number,
                     number != object.address ? fmt::format(" + {}", number - object.address) : "");
}

GpuCall prepare_for_display(GpuCall call, const std::vector<GpuObject>& objects) {
  call.devices = get_call_devices(call, objects);
  for_each_operand(call, [&](Operand& operand) {
    if (operand.get_object() && !objects[*operand.get_object()].name.empty())
      call.kernel = demangle_kernel_name(objects[*operand.get_object()].name);
    operand.bytes.clear();
    if (operand.kind == OperandKind::code ||
        (operand.kind == OperandKind::kernel_value && !operand.get_object())) {
      operand.symbolic_name = operand.numbers.empty() && operand.kind == OperandKind::code ? "" : "...";
      operand.numbers.clear();
    }
    const bool has_objects = operand.is_output() || (operand.kind >= OperandKind::handle &&
                                                     operand.kind <= OperandKind::kernel_value);
    if (!has_objects || operand.numbers.empty()) return;
    std::vector<std::string> labels;
    for (size_t value_index = 0; value_index < operand.numbers.size(); ++value_index)
      labels.push_back(format_object_label(operand, value_index, objects));
    operand.symbolic_name = SystemText(fmt::format("{}", fmt::join(labels, ", ")));
  });
  return call;
}

bool is_launch_call(const GpuCall& call) {
  return call.name.find("Launch") != std::string::npos || call.name == "clEnqueueNDRangeKernel" ||
         call.name == "clEnqueueTask";
}

/// Threads with a call in progress have priority, followed by those with the most recent calls. Each thread's
/// last launch is included, however many calls follow it.
std::vector<GpuCall> build_call_timeline(const std::vector<GpuCall>& calls,
                                         const std::vector<GpuObject>& objects) {
  std::map<pid_t, size_t> call_counts;
  for (const GpuCall& call : calls) {
    if (!call.duration && call_counts.size() < max_digest_thread_count) call_counts[call.tid];
  }
  std::vector<GpuCall> timeline;
  std::set<pid_t> launching_threads;
  for (size_t index = calls.size(); index-- > 0;) {
    const GpuCall& call = calls[index];
    if (call_counts.size() == max_digest_thread_count && !call_counts.contains(call.tid)) continue;
    const bool is_last_launch = is_launch_call(call) && launching_threads.insert(call.tid).second;
    if (++call_counts[call.tid] <= max_calls_per_thread || !call.duration || is_last_launch)
      timeline.push_back(prepare_for_display(call, objects));
  }
  std::ranges::sort(timeline, {}, &GpuCall::start);
  return timeline;
}

}  // namespace

CallDigest build_call_digest(Recording recording) {
  std::vector<GpuCall>& calls = recording.calls;
  const std::vector<GpuObject> objects = link_objects(calls);
  CallDigest digest{.capture_time = recording.capture_time,
                    .call_count = recording.call_count,
                    .timeline = build_call_timeline(calls, objects),
                    .missing_evidence = std::move(recording.missing_evidence),
                    .waits_for_unset_event = is_blocked_by_unset_event(calls)};
  std::vector<const GpuObject*> live_objects;
  for (const GpuObject& object : objects) {
    if (!object.size || object.release_call_index || object.type == "mapping") continue;
    live_objects.push_back(&object);
    digest.live_bytes += *object.size;
  }
  digest.live_allocations = live_objects.size();
  std::ranges::stable_sort(live_objects, std::greater(), &GpuObject::size);
  live_objects.resize(std::min(live_objects.size(), max_digest_allocation_count));
  for (const GpuObject* object : live_objects)
    digest.allocations.push_back(prepare_for_display(calls[object->create_call_index], objects));
  for (const GpuCall& error : recording.errors) {
    // Only a call that is still in `calls` is linked to its objects.
    const auto retained_call = std::ranges::find_if(calls, [&](const GpuCall& call) {
      return call.failed && call.name == error.name && call.status == error.status;
    });
    digest.errors
        .emplace_back(prepare_for_display(retained_call != calls.end() ? *retained_call : error, objects))
        .repeat_count = error.repeat_count;
  }
  return digest;
}

}  // namespace hangtrap::analysis
