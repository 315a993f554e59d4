#pragma once

#include "analysis/calls/gpu_objects.hpp"
#include "evidence/gpu_apis.hpp"

namespace hangtrap::reproducer {

/// For each call of a trace, whether it is selected.
using CallSelection = std::vector<bool>;

/// The calls of one process to one API, from which programs are generated.
struct CallTrace {
  Api api = Api::opencl;
  std::vector<GpuCall> calls;
  std::vector<analysis::GpuObject> objects;
  /// The thread index of each call. Threads that perform the same task one after another share an index.
  std::vector<uint32_t> thread_indexes;
  /// The call in which the run hung or crashed, or whose error ended it.
  std::optional<size_t> fatal_call_index;
  /// Whether the recording retains all calls.
  bool is_complete = true;
  /// The calls that every generated program omits, and why.
  std::vector<std::string> notes;

  /// `api` must satisfy supports_reproducer.
  const ReproducerDescriptor& get_descriptor() const { return *get_api_descriptor(api).reproducer; }
};

struct RunTermination {
  /// The thread that hung or crashed.
  std::optional<pid_t> thread;
  bool is_failure_exit = false;
};

/// If `passing` made the same calls and then more, the trace includes those too, since a hang can result from
/// state that earlier runs left behind. Throws if there is no CUDA, OpenCL or Level Zero call.
CallTrace build_call_trace(Recording recording, RunTermination termination, std::optional<Recording> passing);

/// Selects the last `count` calls and the setup calls that they need.
CallSelection select_last_calls(const CallTrace& trace, size_t count, analysis::UnusedObjects unused);

}  // namespace hangtrap::reproducer
