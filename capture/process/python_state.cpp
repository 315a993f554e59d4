#include "capture/process/python_state.hpp"

#include <sys/syscall.h>

#include "capture/process/threads/thread_reader.hpp"

namespace hangtrap::capture {

uint64_t get_futex_address(const RawThread& thread) {
  // A restarted call still has the original arguments in its registers.
  const bool may_be_futex =
      thread.call && (thread.call->number == SYS_futex || thread.call->number == SYS_restart_syscall);
  return may_be_futex ? thread.call->arguments[0] : 0;
}

void add_python_state(Process& process, const RawProcess& raw, symbolizer::SymbolizedStacks& symbolized) {
  std::map<pid_t, pid_t> outer_ids;
  for (const RawThread& thread : raw.threads) outer_ids[thread.inner_tid] = thread.tid;
  const auto translate_id = [&](pid_t& tid) {
    if (const auto outer_id = outer_ids.find(tid); outer_id != outer_ids.end()) tid = outer_id->second;
  };
  for (size_t index = 0; index < process.threads.size(); ++index) {
    Thread& thread = process.threads[index];
    symbolizer::PythonThreadState& state = symbolized.stacks[index].python_state;
    thread.python_name = std::move(state.name);
    thread.is_daemon = state.is_daemon;
    thread.holds_gil = state.holds_gil;
    if (!state.wait) continue;
    thread.lock = std::move(state.wait);
    translate_id(thread.lock->owner);
    std::ranges::for_each(thread.lock->referring_threads, translate_id);
    // The owner was read after the thread's system call. If the thread has run since then, it may have
    // acquired the lock, and would appear to wait for itself.
    const bool can_owner_change = thread.lock->kind != WaitKind::gil && thread.lock->kind != WaitKind::join;
    if (can_owner_change && thread.lock->owner != 0 && has_run_since_capture(raw.threads[index]))
      thread.lock.reset();
  }
  process.tasks = std::move(symbolized.tasks);
  for (AsyncTask& task : process.tasks) translate_id(task.tid);
}

}  // namespace hangtrap::capture
