#include "analysis/diagnosis/thread_location.hpp"

#include "evidence/gpu_names.hpp"

namespace hangtrap::analysis {
namespace {

Stack::const_iterator find_caller_frame(const Stack& stack) {
  const auto script_frame = find_innermost_script_frame(stack);
  return script_frame != stack.end() ? script_frame : find_innermost_program_frame(stack);
}

}  // namespace

Stack get_relevant_stack(const RootCauseCandidate& candidate) {
  if (candidate.activity == ThreadActivity::spinning) return get_spin_loop_stack(*candidate.history);
  // A polling thread is occasionally sampled between two waits.
  const auto waiting_sample =
      std::ranges::find_if(candidate.history->samples, [](const ThreadSample& sample) {
        return sample.thread->state == "S" && !sample.stack.empty() &&
               (!sample.thread->lock || sample.thread->lock->kind != WaitKind::gil);
      });
  return candidate.activity == ThreadActivity::polling && waiting_sample != candidate.history->samples.end()
             ? waiting_sample->stack
             : candidate.get_stack();
}

SourceLocation get_source_location(const Stack& stack) {
  const auto caller = find_caller_frame(stack);
  return caller != stack.end()
             ? SourceLocation{caller->frame->function, caller->frame->file, caller->frame->line}
             : SourceLocation{};
}

ThreadLocation get_thread_location(const RootCauseCandidate& candidate, const Stack& stack,
                                   const LockGraph& locks) {
  const Thread& thread = candidate.get_thread();
  const SourceLocation source = get_source_location(stack);
  ThreadLocation location{.pid = candidate.get_process().pid,
                          .tid = thread.tid,
                          .process = candidate.get_process().name,
                          .caller = source.function,
                          .file = source.file,
                          .line = source.line,
                          .lock = thread.lock,
                          .lock_owner_exited = locks.has_lost_owner(thread.tid),
                          .python_name = thread.python_name};
  const auto caller = find_caller_frame(stack);
  const auto innermost = std::ranges::find_if(
      stack, [](const ClassifiedFrame& stack_frame) { return stack_frame.layer != CodeLayer::system; });
  if (innermost != caller || (caller != stack.end() && caller->frame->function.empty()))
    location.module = innermost->module;
  if (innermost != stack.end()) location.function = innermost->frame->function;
  for (auto stack_frame = stack.begin(), end = find_innermost_program_frame(stack); stack_frame != end;
       ++stack_frame) {
    const bool is_entry_point = stack_frame->layer != CodeLayer::system &&
                                stack_frame->frame->symbol_source == SymbolSource::exported;
    if (is_gpu_api(stack_frame->frame->function) || (is_entry_point && !is_gpu_api(location.api)))
      location.api = stack_frame->frame->function;
  }
  if (candidate.activity == ThreadActivity::spinning || candidate.activity == ThreadActivity::computing) {
    location.lock.reset();
  } else {
    location.call = thread.call;
  }
  return location;
}

}  // namespace hangtrap::analysis
