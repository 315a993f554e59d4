// Preloaded into every run. It suspends a crashing process until its stacks are captured. It replaces only a
// signal's default action, and hides that from the program: runtimes such as Rust's install their own
// handlers only where they find the default.

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "probes/crash_notice.hpp"
#include "probes/interposition.hpp"
#include "probes/library_log.hpp"
#include "probes/seccomp.hpp"

/// Bit N is set while the handler of signal N is the hook's. hangtrap reads it, since /proc shows only that a
/// signal has some handler.
HANGTRAP_EXPORT std::atomic<uint64_t> hangtrap_hook_handled_signals;
std::atomic<uint64_t> hangtrap_hook_handled_signals{0};

namespace {

using hangtrap::probes::resolve_next_symbol;

constexpr int crash_signals[] = {SIGSEGV, SIGBUS, SIGILL,  SIGFPE,  SIGABRT,
                                 SIGTRAP, SIGSYS, SIGQUIT, SIGXCPU, SIGXFSZ};
/// These routinely terminate child processes, as in "yes | head", so they count only in the run's root
/// process.
constexpr int routine_signals[] = {SIGPIPE, SIGALRM, SIGUSR1, SIGUSR2};
constexpr int capture_timeout_ms = 45'000;
constexpr size_t signal_stack_size = 1 << 20;

char socket_name[sizeof sockaddr_un::sun_path];
uint64_t hooked_signal_mask = 0;
/// 0 except in the process that the supervisor started.
long root_process_pid = 0;
void* signal_stack = nullptr;
void (*next_exit)(int) = nullptr;
/// The process in which a thread waits in the hook. A forked child inherits the value and must ignore it.
std::atomic<long> crashing_pid{0};
using SignalHandler = void(int, siginfo_t*, void*);
/// By signal number, the program's handlers that `on_one_shot_signal` stands in for.
SignalHandler* one_shot_handlers[SIGSEGV + 1];

int real_sigaction(int signal_number, const struct sigaction* action, struct sigaction* previous) {
  static decltype(sigaction)* cached_function = nullptr;
  return resolve_next_symbol(cached_function, "sigaction")(signal_number, action, previous);
}

bool is_hooked(int signal_number) {
  return signal_number > 0 && signal_number < 64 && (hooked_signal_mask >> signal_number & 1) != 0;
}

bool is_routine_signal(int signal_number) {
  for (const int routine_signal : routine_signals) {
    if (routine_signal == signal_number) return true;
  }
  return false;
}

void report_crash(int signal_number, const siginfo_t& info) {
  const hangtrap::probes::CrashNotice notice{static_cast<int32_t>(syscall(SYS_gettid)), signal_number,
                                             info.si_code, reinterpret_cast<uint64_t>(info.si_addr)};
  pollfd closed{hangtrap::probes::send_crash_notice(socket_name, notice), POLLIN, 0};
  if (closed.fd >= 0) syscall(SYS_poll, &closed, 1, capture_timeout_ms);
}

void on_signal(int signal_number, siginfo_t* info, void*) {
  crashing_pid = syscall(SYS_getpid);
  if (!is_routine_signal(signal_number) || root_process_pid == crashing_pid)
    report_crash(signal_number, *info);
  const struct sigaction default_action {};
  real_sigaction(signal_number, &default_action, nullptr);
  // The signal is delivered when this handler returns, so a core file shows the original fault and siginfo.
  if (syscall(SYS_rt_tgsigqueueinfo, syscall(SYS_getpid), syscall(SYS_gettid), signal_number, info) != 0) {
    syscall(SYS_tgkill, syscall(SYS_getpid), syscall(SYS_gettid), signal_number);
  }
}

/// Without the hook the process would already be dead, so no other thread may exit with a status of its own.
__attribute__((destructor)) void wait_if_crashing() {
  if (crashing_pid != 0 && crashing_pid == syscall(SYS_getpid))
    syscall(SYS_poll, nullptr, 0, capture_timeout_ms + 5'000);
}

[[noreturn]] void exit_process(int status) {
  wait_if_crashing();
  hangtrap::probes::log_libraries_at_exit(status);
  // A sanitizer can override the exit status here.
  if (next_exit != nullptr) next_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

int install_hook(int signal_number, struct sigaction* previous) {
  struct sigaction hook {};
  hook.sa_sigaction = on_signal;
  hook.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigfillset(&hook.sa_mask);
  hangtrap_hook_handled_signals |= uint64_t{1} << signal_number;
  return real_sigaction(signal_number, &hook, previous);
}

void record_program_handler(int signal_number) {
  if (is_hooked(signal_number)) hangtrap_hook_handled_signals &= ~(uint64_t{1} << signal_number);
}

void hook_if_default(int signal_number) {
  hooked_signal_mask |= uint64_t{1} << signal_number;
  struct sigaction current {};
  if (real_sigaction(signal_number, nullptr, &current) == 0 && current.sa_handler == SIG_DFL)
    install_hook(signal_number, nullptr);
}

/// With SA_RESETHAND, the kernel has restored the default action without a call that the hook could see.
void on_one_shot_signal(int signal_number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  hook_if_default(signal_number);
  errno = saved_errno;
  one_shot_handlers[signal_number](signal_number, info, context);
}

/// Returns the handler to install in place of `handler`, which has SA_RESETHAND. On x86-64 the kernel passes
/// three arguments to both types of handler.
void* wrap_one_shot_handler(int signal_number, void* handler) {
  const bool is_fault_signal = signal_number == SIGSEGV || signal_number == SIGBUS ||
                               signal_number == SIGILL || signal_number == SIGFPE || signal_number == SIGABRT;
  const auto disposition = reinterpret_cast<sighandler_t>(handler);
  if (!is_fault_signal || !is_hooked(signal_number) || disposition == SIG_DFL || disposition == SIG_IGN ||
      disposition == SIG_ERR || handler == reinterpret_cast<void*>(on_one_shot_signal))
    return handler;
  one_shot_handlers[signal_number] = reinterpret_cast<SignalHandler*>(handler);
  return reinterpret_cast<void*>(on_one_shot_signal);
}

SignalHandler* get_one_shot_handler(int signal_number) {
  return signal_number > 0 && signal_number <= SIGSEGV ? one_shot_handlers[signal_number] : nullptr;
}

/// Without an alternate stack, no handler can run after the main thread's stack has overflowed.
void install_signal_stack() {
  stack_t current{};
  if (syscall(SYS_sigaltstack, nullptr, &current) != 0 || (current.ss_flags & SS_DISABLE) == 0) return;
  signal_stack = mmap(nullptr, signal_stack_size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  const stack_t alternate_stack{signal_stack, 0, signal_stack_size};
  if (signal_stack != MAP_FAILED) syscall(SYS_sigaltstack, &alternate_stack, nullptr);
}

__attribute__((constructor)) void initialize_crash_hook() {
  resolve_next_symbol(next_exit, "_exit");
  const char* name = getenv(hangtrap::probes::crash_socket_variable);
  if (name == nullptr || strlen(name) >= sizeof socket_name || hangtrap::probes::has_own_seccomp_filter())
    return;
  const int saved_errno = errno;
  memcpy(socket_name, name, strlen(name) + 1);
  for (const int signal_number : crash_signals) hook_if_default(signal_number);
  const char* supervisor_pid = getenv(hangtrap::probes::supervisor_pid_variable);
  if (supervisor_pid != nullptr && strtol(supervisor_pid, nullptr, 10) == syscall(SYS_getppid)) {
    root_process_pid = syscall(SYS_getpid);
    for (const int signal_number : routine_signals) hook_if_default(signal_number);
  }
  install_signal_stack();
  errno = saved_errno;
}

using SignalFunction = sighandler_t(int, sighandler_t);

sighandler_t set_handler(SignalFunction* real, int signal_number, sighandler_t handler, bool is_one_shot) {
  void* const previous_one_shot_handler = reinterpret_cast<void*>(get_one_shot_handler(signal_number));
  if (is_one_shot)
    handler = reinterpret_cast<sighandler_t>(
        wrap_one_shot_handler(signal_number, reinterpret_cast<void*>(handler)));
  record_program_handler(signal_number);
  const sighandler_t previous = real(signal_number, handler);
  if (previous != SIG_ERR && handler == SIG_DFL && is_hooked(signal_number))
    install_hook(signal_number, nullptr);
  if (reinterpret_cast<void*>(previous) == reinterpret_cast<void*>(on_one_shot_signal))
    return reinterpret_cast<sighandler_t>(previous_one_shot_handler);
  return reinterpret_cast<void*>(previous) == reinterpret_cast<void*>(on_signal) ? SIG_DFL : previous;
}

}  // namespace

// Uses raw system calls: a sanitizer or the program may have interposed the C library's wrappers.
int hangtrap::probes::send_crash_notice(const char* socket, const CrashNotice& notice) {
  sockaddr_un address{AF_UNIX, {}};
  size_t size = 0;
  for (; socket[size] != '\0' && size + 1 < sizeof address.sun_path; ++size)
    address.sun_path[size + 1] = socket[size];
  const auto connection =
      static_cast<int>(syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (syscall(SYS_connect, connection, &address, offsetof(sockaddr_un, sun_path) + 1 + size) == 0 &&
      syscall(SYS_sendto, connection, &notice, sizeof notice, MSG_NOSIGNAL, nullptr, 0) > 0)
    return connection;
  syscall(SYS_close, connection);
  return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.

HANGTRAP_EXPORT int sigaction(int signal_number, const struct sigaction* action,
                              struct sigaction* previous) noexcept {
  SignalHandler* const previous_one_shot_handler = get_one_shot_handler(signal_number);
  struct sigaction wrapped_action {};
  if (action != nullptr && (static_cast<unsigned>(action->sa_flags) & SA_RESETHAND) != 0) {
    wrapped_action = *action;
    wrapped_action.sa_sigaction = reinterpret_cast<SignalHandler*>(
        wrap_one_shot_handler(signal_number, reinterpret_cast<void*>(action->sa_sigaction)));
    action = &wrapped_action;
  }
  const bool restores_default =
      action != nullptr && action->sa_handler == SIG_DFL && is_hooked(signal_number);
  if (action != nullptr) record_program_handler(signal_number);
  const int status = restores_default ? install_hook(signal_number, previous)
                                      : real_sigaction(signal_number, action, previous);
  if (status == 0 && previous != nullptr && previous->sa_sigaction == on_signal) *previous = {};
  if (status == 0 && previous != nullptr && previous->sa_sigaction == on_one_shot_signal)
    previous->sa_sigaction = previous_one_shot_handler;
  return status;
}

HANGTRAP_EXPORT sighandler_t signal(int signal_number, sighandler_t handler) noexcept {
  static SignalFunction* cached_function = nullptr;
  return set_handler(resolve_next_symbol(cached_function, "signal"), signal_number, handler, false);
}

/// signal() resolves to this symbol in strict ISO C.
HANGTRAP_EXPORT sighandler_t __sysv_signal(int signal_number, sighandler_t handler) noexcept {
  static SignalFunction* cached_function = nullptr;
  return set_handler(resolve_next_symbol(cached_function, "__sysv_signal"), signal_number, handler, true);
}

HANGTRAP_EXPORT int sigaltstack(const stack_t* stack, stack_t* previous) noexcept {
  static decltype(sigaltstack)* cached_function = nullptr;
  const int status = resolve_next_symbol(cached_function, "sigaltstack")(stack, previous);
  if (status == 0 && previous != nullptr && previous->ss_sp == signal_stack)
    *previous = {nullptr, SS_DISABLE, 0};
  return status;
}

HANGTRAP_EXPORT void _exit(int status) {
  exit_process(status);
}

HANGTRAP_EXPORT void _Exit(int status) noexcept {
  exit_process(status);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
