#include "analysis/diagnosis/fault_attribution.hpp"

#include "analysis/diagnosis/queue_diagnosis.hpp"
#include "analysis/kernel_log.hpp"
#include "analysis/redaction/public_code.hpp"
#include "analysis/regex.hpp"
#include "evidence/gpu_apis.hpp"
#include "evidence/gpu_names.hpp"

namespace hangtrap::analysis {
namespace {

/// Returns null pointers if the thread is not in `snapshot`.
std::pair<const Process*, const Thread*> find_thread(const Snapshot& snapshot,
                                                     const ThreadLocation& location) {
  for (const Process& process : snapshot.get_processes()) {
    const auto thread = std::ranges::find(process.threads, location.tid, &Thread::tid);
    if (process.pid == location.pid && thread != process.threads.end()) return {&process, &*thread};
  }
  return {};
}

/// Whether the thread's stack was captured and has no GPU runtime frame, not even below a callback.
bool is_outside_runtime(const Snapshot& snapshot, const ThreadLocation& location) {
  const auto [process, thread] = find_thread(snapshot, location);
  if (thread == nullptr || thread->stack.empty() || is_gpu_api(location.api) ||
      (thread->call && is_gpu_device(thread->call->target)))
    return false;
  return std::ranges::none_of(thread->stack, [&, owner = process](uint32_t index) {
    const Frame& frame = owner->frames[index];
    // Code without a module was generated at run time, as a kernel on a CPU device can be.
    return is_gpu_library(owner->get_module_path(frame)) ||
           (!frame.module && frame.origin != FrameOrigin::python && frame.pc >= Address{4096});
  });
}

/// Whether the innermost code outside the system's libraries is the program's, as in a callback that takes a
/// lock.
bool is_waiting_in_program(const Snapshot& snapshot, const ThreadLocation& location) {
  const auto [process, thread] = find_thread(snapshot, location);
  if (thread == nullptr || is_gpu_api(location.api)) return false;
  for (const uint32_t index : thread->stack) {
    const Frame& frame = process->frames[index];
    if (is_gpu_library(process->get_module_path(frame))) return false;
    if (location.module.empty() ? frame.function == location.function
                                : process->get_module_path(frame) == location.module)
      return true;
  }
  return false;
}

bool uses_gpu(const Snapshot& snapshot) {
  return std::ranges::any_of(snapshot.get_processes(), [](const Process& process) {
    return !process.gpu_files.empty() || process.modules.empty() ||
           std::ranges::any_of(process.modules, is_gpu_library, &Module::path);
  });
}

/// Whether `api` waits for none of the program's own work, so that the program cannot cause it to hang.
bool is_self_contained_call(std::string_view api) {
  static const Regex call(join_api_patterns(&GpuApiDescriptor::self_contained_function_pattern));
  return call.matches_fully(api);
}

/// Such a thread may be the one that would set a user event, and be stuck through no fault of the program.
bool has_thread_in_self_contained_call(const Snapshot& snapshot, pid_t pid) {
  return std::ranges::any_of(snapshot.get_processes(), [&](const Process& process) {
    return process.pid == pid &&
           std::ranges::any_of(process.frames, is_self_contained_call, &Frame::function);
  });
}

}  // namespace

Attribution attribute_fault(const Snapshot& snapshot, const Diagnosis& diagnosis) {
  if (diagnosis.root_cause_threads.empty() || diagnosis.is_working() || snapshot.drill)
    return Attribution::unknown;
  const ThreadLocation& first = diagnosis.root_cause_threads.front();
  if (!diagnosis.collectives.empty() && diagnosis.collectives.back().mismatches.size() > 1 &&
      diagnosis.collectives.back().source != OperationSource::stack)
    return Attribution::application;
  if (waits_for_unset_user_event(diagnosis) && !has_thread_in_self_contained_call(snapshot, first.pid))
    return Attribution::application;
  const auto is_in_program = [&](const ThreadLocation& root_cause) {
    return is_outside_runtime(snapshot, root_cause);
  };

  const auto waits_on_program_lock = [&](const ThreadLocation& root_cause) {
    return is_waiting_in_program(snapshot, root_cause);
  };
  if (diagnosis.kind == HangKind::deadlock &&
      std::ranges::all_of(diagnosis.root_cause_threads, waits_on_program_lock))
    return Attribution::application;
  if (diagnosis.runtime_signature.empty() &&
      std::ranges::all_of(diagnosis.root_cause_threads, is_in_program)) {
    // The thread is blocked in a file system or another driver, or the GPU has failed and the program has not
    // handled the failure.
    if (diagnosis.kind == HangKind::uninterruptible || diagnosis.kind == HangKind::driver_wait ||
        diagnosis.has_tag(HangTag::stopped) || !diagnosis.kernel_events.empty() ||
        has_unrecognized_gpu_error(snapshot.kernel_log))
      return Attribution::unknown;
    // An abort can follow a runtime error, and a wait on the program's own flag can be for a runtime
    // callback.
    const bool is_fault = snapshot.crash && snapshot.crash->signal != "SIGABRT";
    const bool is_proven = first.lock_owner_exited || is_fault;
    return is_proven || (!uses_gpu(snapshot) && diagnosis.unobserved_ranks.empty()) ? Attribution::application
                                                                                    : Attribution::unknown;
  }
  // A crash inside an API call can be caused by an invalid argument, and a runtime is unusable after a fork.
  if (snapshot.crash || diagnosis.has_tag(HangTag::after_fork) || diagnosis.has_tag(HangTag::stopped))
    return Attribution::unknown;
  const auto is_in_library = [](const ThreadLocation& root_cause) {
    return is_gpu_library(root_cause.module);
  };
  const bool is_held_by_driver =
      diagnosis.kind == HangKind::uninterruptible && first.call && is_gpu_device(first.call->target);
  const bool is_runtime_deadlock = diagnosis.kind == HangKind::deadlock &&
                                   std::ranges::all_of(diagnosis.root_cause_threads, is_in_library);
  const bool is_self_contained_hang = diagnosis.kind != HangKind::deadlock &&
                                      is_self_contained_call(first.api) &&
                                      !diagnosis.has_tag(HangTag::computing);
  return is_held_by_driver || is_runtime_deadlock || is_self_contained_hang ? Attribution::runtime
                                                                            : Attribution::unknown;
}

}  // namespace hangtrap::analysis
