#include "reproducer/call_trace.hpp"

#include <map>
#include <set>

namespace hangtrap::reproducer {
namespace {

using ProcessAndApi = std::pair<pid_t, Api>;

bool is_fatal_call(const GpuCall& call, RunTermination termination) {
  return call.duration ? call.failed && termination.is_failure_exit : call.tid == termination.thread;
}

ProcessAndApi select_process_and_api(const Recording& recording, RunTermination termination) {
  std::map<ProcessAndApi, size_t> weights;
  for (const GpuCall& call : recording.calls) {
    if (supports_reproducer(call.api))
      weights[{call.pid, call.api}] += is_fatal_call(call, termination) ? recording.calls.size() : 1;
  }
  if (weights.empty()) {
    throw std::runtime_error(recording.calls.empty()
                                 ? "no GPU call was recorded"
                                 : "only HIP or HSA calls were recorded, but a reproducer requires CUDA, "
                                   "OpenCL or Level Zero calls");
  }
  return std::ranges::max_element(weights, {}, [](const auto& item) { return item.second; })->first;
}

/// Removes the `calls` that do not belong to `target`, and returns descriptions of them.
std::vector<std::string> remove_other_calls(ProcessAndApi target, std::vector<GpuCall>& calls) {
  std::vector<std::string> notes;
  if (const size_t count =
          std::erase_if(calls, [&](const GpuCall& call) { return call.pid != target.first; }))
    notes.push_back(format_count(count, "call") + " of other processes");
  if (const size_t count =
          std::erase_if(calls, [&](const GpuCall& call) { return call.api != target.second; }))
    notes.push_back(format_count(count, "call") + " to other APIs, which the runtime may have made itself");
  return notes;
}

bool is_call_prefix(const std::vector<GpuCall>& shorter, const std::vector<GpuCall>& longer) {
  const auto is_equivalent = [](const GpuCall& one, const GpuCall& other) {
    return one.name == other.name && one.get_number("size") == other.get_number("size");
  };
  return shorter.size() < longer.size() &&
         std::equal(shorter.begin(), shorter.end(), longer.begin(), is_equivalent);
}

std::vector<uint32_t> assign_thread_indexes(const CallTrace& trace) {
  struct ThreadLifetime {
    std::chrono::nanoseconds end{};
    /// The thread's first call, and the devices that it uses.
    std::pair<std::string, std::set<uint32_t>> task;
    std::optional<uint32_t> number;
  };
  std::map<pid_t, ThreadLifetime> lifetimes;
  for (const GpuCall& call : trace.calls) {
    ThreadLifetime& lifetime = lifetimes[call.tid];
    if (lifetime.task.first.empty()) lifetime.task.first = call.name;
    for (const uint32_t device : analysis::get_call_devices(call, trace.objects))
      lifetime.task.second.insert(device);
    lifetime.end =
        std::max(lifetime.end, call.duration ? call.start + *call.duration : std::chrono::nanoseconds::max());
  }
  std::vector<const ThreadLifetime*> latest;
  std::vector<uint32_t> threads;
  for (const GpuCall& call : trace.calls) {
    ThreadLifetime& lifetime = lifetimes[call.tid];
    if (!lifetime.number) {
      const auto reusable = std::ranges::find_if(latest, [&](const ThreadLifetime* other_lifetime) {
        return other_lifetime->task == lifetime.task && other_lifetime->end <= call.start;
      });
      lifetime.number = static_cast<uint32_t>(reusable - latest.begin());
      (reusable != latest.end() ? *reusable : latest.emplace_back()) = &lifetime;
    }
    threads.push_back(*lifetime.number);
  }
  return threads;
}

/// Selects the user events that are never set, and the first commands that wait for each.
CallSelection select_permanently_blocked_calls(const CallTrace& trace) {
  std::map<uint32_t, std::vector<size_t>> waits_for;
  for (size_t index = 0; index < trace.calls.size(); ++index) {
    const GpuCall& call = trace.calls[index];
    if (call.is_event_unset && call.result && call.result->get_object())
      waits_for[*call.result->get_object()];
    const Operand* waits = call.category == CallCategory::work ? call.find_argument("waits") : nullptr;
    for (size_t wait_index = 0; waits != nullptr && wait_index < waits->objects.size(); ++wait_index) {
      const auto unset = waits_for.find(waits->objects[wait_index].value_or(UINT32_MAX));
      if (unset != waits_for.end() && unset->second.size() < analysis::max_unset_event_wait_count)
        unset->second.push_back(index);
    }
  }
  CallSelection blocked(trace.calls.size());
  for (const auto& [event, waits] : waits_for) {
    for (const size_t index : waits) blocked[index] = blocked[trace.objects[event].create_call_index] = true;
  }
  return blocked;
}

}  // namespace

CallTrace build_call_trace(Recording recording, RunTermination termination,
                           std::optional<Recording> passing) {
  const ProcessAndApi target = select_process_and_api(recording, termination);
  CallTrace trace{.api = target.second, .is_complete = recording.call_count <= recording.calls.size()};
  if (!trace.is_complete)
    trace.notes.push_back(format_count(recording.call_count - recording.calls.size(), "earlier call") +
                          " that the recording has discarded");
  std::ranges::move(remove_other_calls(target, recording.calls), std::back_inserter(trace.notes));
  trace.calls = std::move(recording.calls);
  for (size_t index = 0; index < trace.calls.size(); ++index) {
    if (is_fatal_call(trace.calls[index], termination)) trace.fatal_call_index = index;
  }
  if (passing && trace.is_complete && !termination.is_failure_exit &&
      passing->call_count <= passing->calls.size() &&
      std::ranges::any_of(passing->calls, supports_reproducer, &GpuCall::api)) {
    remove_other_calls(select_process_and_api(*passing, {}), passing->calls);
    if (is_call_prefix(trace.calls, passing->calls)) trace.calls = std::move(passing->calls);
  }
  for (const GpuCall& other : recording.unreproducible_calls) {
    if (other.api != trace.api) continue;
    // The program supplies the function name, so it is private and not included in the note.
    const bool is_lookup = other.find_argument("name") != nullptr;
    std::string note = is_lookup ? "calls of the extension functions that " + other.name + " returned"
                                 : fmt::format("{} ({}): hangtrap cannot reproduce this call", other.name,
                                               other.repeat_count.value_or(1));
    if (std::ranges::count(trace.notes, note) == 0) trace.notes.push_back(std::move(note));
  }
  for (const MissingEvidence& missing : recording.missing_evidence)
    trace.notes.push_back(missing.item + ": " + missing.reason);
  trace.objects = analysis::link_objects(trace.calls);
  trace.thread_indexes = assign_thread_indexes(trace);
  return trace;
}

CallSelection select_last_calls(const CallTrace& trace, size_t count, analysis::UnusedObjects unused) {
  CallSelection recent = select_permanently_blocked_calls(trace);
  for (size_t index = 0; index < recent.size(); ++index)
    recent[index] = recent[index] || index + count >= recent.size() || index == trace.fatal_call_index ||
                    !trace.calls[index].duration;
  return analysis::add_setup_calls(trace.calls, trace.objects, std::move(recent), unused);
}

}  // namespace hangtrap::reproducer
