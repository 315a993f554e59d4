// Wraps the wait family and kill. The wrappers make no system call of their own, take no lock and leave errno
// alone, so they are async-signal-safe, and a seccomp filter cannot refuse them.
#include "probes/child_log.hpp"

#include <pthread.h>
#include <sys/wait.h>

#include <csignal>
#include <ctime>

#include "probes/interposition.hpp"

namespace hangtrap::probes {
namespace {

ChildLog* child_log = nullptr;
pid_t own_pid = 0;

decltype(wait)* next_wait = nullptr;
decltype(waitpid)* next_waitpid = nullptr;
decltype(wait3)* next_wait3 = nullptr;
decltype(wait4)* next_wait4 = nullptr;
decltype(waitid)* next_waitid = nullptr;
decltype(kill)* next_kill = nullptr;
decltype(killpg)* next_killpg = nullptr;

/// A signal handler must not enter the dynamic loader.
__attribute__((constructor)) void resolve_wait_functions() {
  resolve_next_symbol(next_wait, "wait");
  resolve_next_symbol(next_waitpid, "waitpid");
  resolve_next_symbol(next_wait3, "wait3");
  resolve_next_symbol(next_wait4, "wait4");
  resolve_next_symbol(next_waitid, "waitid");
  resolve_next_symbol(next_kill, "kill");
  resolve_next_symbol(next_killpg, "killpg");
}

/// Call on the main thread, whose id is the pid. Unlike getpid, this makes no system call: the id of a
/// thread's CPU clock encodes the thread id, which the C library has cached.
void cache_own_pid() {
  clockid_t clock_id = 0;
  own_pid = pthread_getcpuclockid(pthread_self(), &clock_id) == 0 ? ~(clock_id >> 3) : 0;
}

void append_event(SignalEventRing& ring, pid_t child, int signal_number) {
  // The vDSO serves the coarse clock with every clock source.
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  constexpr uint64_t capacity = sizeof ring.events / sizeof *ring.events;
  SignalEvent& event = ring.events[__atomic_fetch_add(&ring.write_count, 1, __ATOMIC_RELAXED) % capacity];
  event = {child, own_pid, 0, now.tv_sec * 1000 + now.tv_nsec / 1'000'000};
  __atomic_store_n(&event.signal, signal_number, __ATOMIC_RELEASE);
}

void log_death(pid_t child, int signal_number) {
  if (child_log != nullptr && signal_number != SIGPIPE &&
      !child_log->was_sent_by_parent(child, own_pid, signal_number))
    append_event(child_log->deaths, child, signal_number);
}

/// Returns `result`, the return value of the call that wrote `status`.
pid_t log_wait_result(pid_t result, const int* status) {
  if (result > 0 && WIFSIGNALED(*status)) log_death(result, WTERMSIG(*status));
  return result;
}

/// Call before sending the signal, since another thread can reap `target` at once.
void log_sent_signal(pid_t target, int signal_number) {
  if (child_log != nullptr && signal_number != 0 && target != own_pid)
    append_event(child_log->sent_signals, target, signal_number);
}

}  // namespace

void start_child_log(ChildLog& log) {
  cache_own_pid();
  pthread_atfork(nullptr, nullptr, cache_own_pid);
  child_log = &log;
}

}  // namespace hangtrap::probes

using namespace hangtrap::probes;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.

HANGTRAP_EXPORT pid_t wait(int* status) {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  return log_wait_result(resolve_next_symbol(next_wait, "wait")(status), status);
}

HANGTRAP_EXPORT pid_t waitpid(pid_t pid, int* status, int options) {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  return log_wait_result(resolve_next_symbol(next_waitpid, "waitpid")(pid, status, options), status);
}

HANGTRAP_EXPORT pid_t wait3(int* status, int options, rusage* usage) noexcept {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  return log_wait_result(resolve_next_symbol(next_wait3, "wait3")(status, options, usage), status);
}

HANGTRAP_EXPORT pid_t wait4(pid_t pid, int* status, int options, rusage* usage) noexcept {
  int own_status = 0;
  if (status == nullptr) status = &own_status;
  return log_wait_result(resolve_next_symbol(next_wait4, "wait4")(pid, status, options, usage), status);
}

HANGTRAP_EXPORT int waitid(idtype_t id_type, id_t id, siginfo_t* info, int options) {
  siginfo_t own_info{};
  if (info == nullptr) info = &own_info;
  const int result = resolve_next_symbol(next_waitid, "waitid")(id_type, id, info, options);
  const bool is_reaped = result == 0 && (options & WNOWAIT) == 0 && info->si_pid != 0;
  if (is_reaped && (info->si_code == CLD_KILLED || info->si_code == CLD_DUMPED))
    log_death(info->si_pid, info->si_status);
  return result;
}

HANGTRAP_EXPORT int kill(pid_t pid, int signal_number) noexcept {
  log_sent_signal(pid < 0 ? static_cast<pid_t>(0U - static_cast<unsigned>(pid)) : pid, signal_number);
  return resolve_next_symbol(next_kill, "kill")(pid, signal_number);
}

HANGTRAP_EXPORT int killpg(pid_t group, int signal_number) noexcept {
  log_sent_signal(group, signal_number);
  return resolve_next_symbol(next_killpg, "killpg")(group, signal_number);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
