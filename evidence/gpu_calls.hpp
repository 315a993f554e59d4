#pragma once

#include "evidence/call_classification.hpp"
#include "evidence/missing_evidence.hpp"
#include "evidence/units.hpp"

// The GPU API calls of a run, as recorded by --record.
namespace hangtrap {

BOOST_DESCRIBE_ENUM(Api, opencl, level_zero, hsa, cuda, hip)
BOOST_DESCRIBE_ENUM(CallCategory, other, query, enumerate, create, reference_count, build, set_property,
                    append, reset, work, flush, poll)
HANGTRAP_STORED_NAME(CallCategory::query, "asks")
HANGTRAP_STORED_NAME(CallCategory::enumerate, "lists")
HANGTRAP_STORED_NAME(CallCategory::create, "creates")
HANGTRAP_STORED_NAME(CallCategory::reference_count, "counts")
HANGTRAP_STORED_NAME(CallCategory::build, "prepares")
HANGTRAP_STORED_NAME(CallCategory::set_property, "sets")
HANGTRAP_STORED_NAME(CallCategory::append, "appends")
HANGTRAP_STORED_NAME(CallCategory::reset, "resets")
HANGTRAP_STORED_NAME(CallCategory::work, "works")
HANGTRAP_STORED_NAME(CallCategory::flush, "nudges")
HANGTRAP_STORED_NAME(CallCategory::poll, "polls")

enum class OperandKind {
  unrecorded,
  number,
  constant,  ///< a named constant, or flags
  count,     ///< the length of the adjacent list or value
  count_in_out,
  sizes,
  handle,
  retained,
  released,
  handles,
  memory,
  kernel_value,
  name,
  options,
  code,
  properties,
  structure,
  callback,
  created,
  created_list,
  event_status,
};
BOOST_DESCRIBE_ENUM(OperandKind, unrecorded, number, constant, count, count_in_out, sizes, handle, retained,
                    released, handles, memory, kernel_value, name, options, code, properties, structure,
                    callback, created, created_list, event_status)
HANGTRAP_STORED_NAME(OperandKind::created, "made")
HANGTRAP_STORED_NAME(OperandKind::created_list, "made-list")

/// A call argument, or a field of a structure that an argument points to.
struct Operand {
  SystemText name;
  OperandKind kind = OperandKind::unrecorded;
  /// Empty for a null pointer. For a structure, its stype, if any; for code, its hash.
  std::vector<uint64_t> numbers;
  /// The names of constants, or a type name. In a CallDigest, also the names of objects.
  SystemText symbolic_name;
  /// A kernel's name, or build options.
  ProgramText text;
  /// A kernel argument, in hexadecimal.
  FreeText bytes;
  /// The fields of a structure. The last is named pNext if the extension chain continues.
  std::vector<Operand> fields;
  /// Not stored. For each of `numbers`, the index of the object that it identifies or points into.
  std::vector<std::optional<uint32_t>> objects;
  static constexpr std::string_view transient_field = "objects";

  uint64_t get_number() const { return numbers.empty() ? 0 : numbers.front(); }
  std::optional<uint32_t> get_object() const { return objects.empty() ? std::nullopt : objects.front(); }
  bool is_output() const { return kind == OperandKind::created || kind == OperandKind::created_list; }
};
BOOST_DESCRIBE_STRUCT(Operand, (), (name, kind, numbers, symbolic_name, text, bytes, fields, objects))
HANGTRAP_STORED_NAME(&Operand::kind, "shape")
HANGTRAP_STORED_NAME(&Operand::symbolic_name, "spelling")

struct GpuCall {
  Api api = Api::opencl;
  SystemText name;
  CallCategory category = CallCategory::other;
  pid_t pid = 0;
  pid_t tid = 0;
  /// Relative to the start of the run.
  std::chrono::nanoseconds start{};
  /// Set only in recordings of earlier releases, which omitted the timestamps of some calls. `start` can then
  /// be about 10 ms early, and `duration` is an upper bound, or 0 if it is unknown.
  bool is_untimed = false;
  /// Empty if the call has not returned, or is still being polled.
  std::optional<std::chrono::nanoseconds> duration;
  SystemText status;
  int64_t code = 0;
  bool failed = false;
  /// A poll or a timed wait that found the work unfinished.
  bool is_not_ready = false;
  /// The call created a user event that is known not to have been set, not even by a call that was discarded.
  bool is_event_unset = false;
  /// The number of polls, or the number of calls that failed in the same way.
  std::optional<uint64_t> repeat_count;
  std::vector<Operand> arguments;
  /// The object that the call returned.
  std::optional<Operand> result;
  /// Only in a CallDigest: the devices that the call's objects belong to, and the kernel that it refers to.
  std::vector<uint32_t> devices;
  ProgramText kernel;

  const Operand* find_argument(std::string_view argument_name) const {
    const auto found = std::ranges::find_if(
        arguments, [&](const Operand& operand) { return operand.name == argument_name; });
    return found != arguments.end() ? &*found : nullptr;
  }
  uint64_t get_number(std::string_view argument_name) const {
    const Operand* found = find_argument(argument_name);
    return found != nullptr ? found->get_number() : 0;
  }
};
BOOST_DESCRIBE_STRUCT(GpuCall, (),
                      (api, name, category, pid, tid, start, is_untimed, duration, status, code, failed,
                       is_not_ready, is_event_unset, repeat_count, arguments, result, devices, kernel))
HANGTRAP_STORED_NAME(&GpuCall::category, "deed")
HANGTRAP_STORED_NAME(&GpuCall::is_not_ready, "in_vain")
HANGTRAP_STORED_NAME(&GpuCall::is_event_unset, "stays_unset")
HANGTRAP_STORED_NAME(&GpuCall::repeat_count, "times")

/// Calls `visit` for each argument, recursively for the fields of structures, and for the result.
template <class CallOrConst, class Visit>
void for_each_operand(CallOrConst& call, Visit visit) {
  const auto visit_recursively = [&](auto& self, auto& operand) -> void {
    visit(operand);
    for (auto& field : operand.fields) self(self, field);
  };
  for (auto& argument : call.arguments) visit_recursively(visit_recursively, argument);
  if (call.result) visit(*call.result);
}

/// The last calls of each thread, and the earlier calls that set up the objects that they use.
struct Recording {
  int format = 1;
  std::chrono::nanoseconds capture_time{};
  /// Includes discarded calls.
  uint64_t call_count = 0;
  /// In the order in which they took effect.
  std::vector<GpuCall> calls;
  /// The first failed call for each combination of function and status.
  std::vector<GpuCall> errors;
  /// The name and `repeat_count` of each function that was called and that a reproducer does not call.
  std::vector<GpuCall> unreproducible_calls;
  std::vector<MissingEvidence> missing_evidence;
};
BOOST_DESCRIBE_STRUCT(Recording, (),
                      (format, capture_time, call_count, calls, errors, unreproducible_calls,
                       missing_evidence))
HANGTRAP_STORED_NAME(&Recording::capture_time, "taken")
HANGTRAP_STORED_NAME(&Recording::call_count, "count")
HANGTRAP_STORED_NAME(&Recording::unreproducible_calls, "others")
HANGTRAP_STORED_NAME(&Recording::missing_evidence, "gaps")

/// The part of a Recording that a report shows.
struct CallDigest {
  std::chrono::nanoseconds capture_time{};
  uint64_t call_count = 0;
  /// The last few calls of each thread, sorted by start time.
  std::vector<GpuCall> timeline;
  /// The calls that made the largest allocations that were never freed.
  std::vector<GpuCall> allocations;
  uint64_t live_allocations = 0;
  uint64_t live_bytes = 0;
  std::vector<GpuCall> errors;
  std::vector<MissingEvidence> missing_evidence;
  /// Every pending call is blocked by a user event that the program has not set.
  bool waits_for_unset_event = false;
};
BOOST_DESCRIBE_STRUCT(CallDigest, (),
                      (capture_time, call_count, timeline, allocations, live_allocations, live_bytes, errors,
                       missing_evidence, waits_for_unset_event))
HANGTRAP_STORED_NAME(&CallDigest::capture_time, "taken")
HANGTRAP_STORED_NAME(&CallDigest::call_count, "count")
HANGTRAP_STORED_NAME(&CallDigest::missing_evidence, "gaps")

/// The result of running a reproducer.
struct ReproducerTrial {
  /// Indexes of the recorded calls that the reproducer was generated from.
  std::vector<uint32_t> calls;
  SystemText source_hash;
  uint64_t run_count = 0;
  /// The numbers of runs that failed like the recorded run, and that failed differently.
  uint64_t same_failure_count = 0;
  uint64_t different_failure_count = 0;
  PathText directory;
};
BOOST_DESCRIBE_STRUCT(ReproducerTrial, (),
                      (calls, source_hash, run_count, same_failure_count, different_failure_count, directory))
HANGTRAP_STORED_NAME(&ReproducerTrial::run_count, "runs")
HANGTRAP_STORED_NAME(&ReproducerTrial::same_failure_count, "same")
HANGTRAP_STORED_NAME(&ReproducerTrial::different_failure_count, "different")
HANGTRAP_STORED_NAME(&ReproducerTrial::directory, "folder")

}  // namespace hangtrap
