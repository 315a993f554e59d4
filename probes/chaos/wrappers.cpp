// The exported functions. Each has its symbol name from an asm label, and forwards its arguments as words, so
// no vendor's header is needed.
#include <sys/syscall.h>

#include <cerrno>
#include <cstdlib>

#include "probes/chaos/call_events.hpp"
#include "probes/chaos/symbol_resolver.hpp"
#include "probes/interposition.hpp"

using namespace hangtrap::probes::chaos;

namespace {

/// Copies the arguments that are passed on the stack. Words beyond a function's own are its caller's, and
/// unused.
struct StackArguments {
  long words[10];
};

/// Inlined, so that a stack shows one frame with the name of the call.
template <class... Arguments>
__attribute__((always_inline)) inline long forward_call(Call call, void* function, void* stack_pointer,
                                                        long first, Arguments... others) {
  const CallEvent event = begin_call(call, static_cast<uintptr_t>(first), stack_pointer);
  const long result = reinterpret_cast<long (*)(long, Arguments...)>(function)(first, others...);
  end_call(event, result);
  return result;
}

struct ThreadStart {
  void* (*routine)(void*);
  void* argument;
  const SiteEntry* creation_site;
  uint32_t thread_index;
};

void* run_thread(void* data) {
  const ThreadStart start = *static_cast<ThreadStart*>(data);
  free(data);
  start_thread(start.thread_index, __builtin_dwarf_cfa());
  visit_derived_site(Call::thread_start, start.creation_site);
  void* result = start.routine(start.argument);
  visit_derived_site(Call::thread_exit, start.creation_site);
  return result;
}

}  // namespace

#define REGISTER_PARAMETERS long a, long b, long c, long d, long e, long f
#define RESOLVE(name) resolve_function(Call::name, __builtin_return_address(0))
#define FORWARD(name, function, ...) forward_call(Call::name, function, __builtin_dwarf_cfa(), __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LIBC(name, kind)                                            \
  HANGTRAP_EXPORT long wrap_##name(REGISTER_PARAMETERS) asm(#name); \
  long wrap_##name(REGISTER_PARAMETERS) {                           \
    return FORWARD(name, RESOLVE(name), a, b, c, d, e, f);          \
  }

// The two versions use different layouts of pthread_cond_t, so each must reach its own implementation.
#define CONDITION(name, kind)                                                      \
  HANGTRAP_EXPORT long wrap_current_##name(REGISTER_PARAMETERS) {                  \
    return FORWARD(name, RESOLVE(name), a, b, c, d, e, f);                         \
  }                                                                                \
  HANGTRAP_EXPORT long wrap_obsolete_##name(REGISTER_PARAMETERS) {                 \
    return FORWARD(name, resolve_obsolete_function(Call::name), a, b, c, d, e, f); \
  }                                                                                \
  asm(".symver wrap_current_" #name "," #name "@@GLIBC_2.3.2");                    \
  asm(".symver wrap_obsolete_" #name "," #name "@GLIBC_2.2.5");

#define RUNTIME(name, kind)                                                         \
  HANGTRAP_EXPORT long wrap_##name(REGISTER_PARAMETERS, StackArguments) asm(#name); \
  long wrap_##name(REGISTER_PARAMETERS, StackArguments others) {                    \
    return FORWARD(name, RESOLVE(name), a, b, c, d, e, f, others);                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

#define CUSTOM(name, kind)
#include "probes/chaos/calls.def"

HANGTRAP_EXPORT int wrap_pthread_create(void*, const void*, void* (*)(void*), void*) asm("pthread_create");
int wrap_pthread_create(void* thread, const void* attributes, void* (*routine)(void*), void* argument) {
  const auto create_thread = reinterpret_cast<decltype(&wrap_pthread_create)>(RESOLVE(pthread_create));
  auto* start = static_cast<ThreadStart*>(malloc(sizeof(ThreadStart)));
  if (start == nullptr) return EAGAIN;
  const CallEvent event = begin_call(Call::pthread_create, 0, __builtin_dwarf_cfa());
  *start = {routine, argument, event.visit.site, allocate_thread_index()};
  const int result = create_thread(thread, attributes, run_thread, start);
  if (result != 0) free(start);
  end_call(event, result);
  return result;
}

HANGTRAP_EXPORT int wrap_fork() asm("fork");
int wrap_fork() {
  const auto fork_process = reinterpret_cast<decltype(&wrap_fork)>(RESOLVE(fork));
  const CallEvent event = begin_call(Call::fork, 0, __builtin_dwarf_cfa());
  const int pid = fork_process();
  pid == 0 ? visit_derived_site(Call::child_start, event.visit.site) : end_call(event, pid);
  return pid;
}

/// Returns the real dlopen.
extern "C" __attribute__((used)) void* begin_dlopen(void* stack_pointer) {
  begin_call(Call::dlopen, 0, stack_pointer);
  return resolve_function(Call::dlopen, nullptr);
}

// dlopen finds its caller's search path by the return address. It therefore needs a tail call, which a
// compiler does not guarantee, and has no delay after it.
asm(R"(
  .pushsection .text
  .globl dlopen
  .type dlopen, @function
dlopen:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  lea 32(%rsp), %rdi
  call begin_dlopen
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlopen, . - dlopen
  .popsection
)");

/// std::future, std::atomic::wait and Rust's locks reach the kernel through this function.
HANGTRAP_EXPORT long wrap_syscall(long, REGISTER_PARAMETERS) asm("syscall");
long wrap_syscall(long number, REGISTER_PARAMETERS) {
  const auto call_kernel = reinterpret_cast<decltype(&wrap_syscall)>(RESOLVE(futex));
  if (number != SYS_futex) return call_kernel(number, a, b, c, d, e, f);
  const CallEvent event = begin_call(Call::futex, static_cast<uintptr_t>(a), __builtin_dwarf_cfa());
  const long result = call_kernel(number, a, b, c, d, e, f);
  end_call(event, result);
  return result;
}
