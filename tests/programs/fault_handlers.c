// Usage: fault_handlers FAULT HANDLER. Causes a fault with one of the usual kinds of crash handler installed.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile int zero;

static void raise_again(int signal_number) {
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

static void kill_process(int signal_number) {
  signal(signal_number, SIG_DFL);
  kill(getpid(), signal_number);
  for (;;) pause();
}

static void call_abort(int signal_number) {
  (void)signal_number;
  signal(SIGABRT, SIG_DFL);
  abort();
}

static void return_to_fault(int signal_number) {
  (void)signal_number;
}

static void* wait_forever(void* argument) {
  for (;;) pause();
  return argument;
}

static void install_handler(const char* name) {
  static char alternate_stack[1 << 17];
  static const struct {
    const char* name;
    sighandler_t function;
    unsigned flags;
  } handlers[] = {{"raise", raise_again, SA_NODEFER},
                  {"deferred-raise", raise_again, 0},
                  {"kill", kill_process, 0},
                  {"abort", call_abort, 0},
                  {"alternate-stack", call_abort, SA_ONSTACK},
                  {"one-shot", return_to_fault, SA_RESETHAND}};
  const int signal_numbers[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
  sigaltstack(&(stack_t){alternate_stack, 0, sizeof alternate_stack}, NULL);
  for (size_t index = 0; index < sizeof handlers / sizeof *handlers; ++index) {
    if (strcmp(name, handlers[index].name) != 0) continue;
    for (size_t signal_index = 0; signal_index < sizeof signal_numbers / sizeof *signal_numbers;
         ++signal_index) {
      struct sigaction action = {.sa_handler = handlers[index].function,
                                 .sa_flags = (int)handlers[index].flags};
      sigaction(signal_numbers[signal_index], &action, NULL);
      sigaction(signal_numbers[signal_index], NULL, &action);
      if (action.sa_handler != handlers[index].function) exit(2);
    }
  }
}

__attribute__((noinline)) static void cause_fault(const char* name) {
  char* const address = (char*)0x12340000;
  if (strcmp(name, "bus") == 0 &&
      mmap(address, 4096, PROT_WRITE, MAP_SHARED | MAP_FIXED, memfd_create("empty", 0), 0) == MAP_FAILED)
    exit(2);
  if (strcmp(name, "bus") == 0 || strcmp(name, "segv") == 0) *(volatile char*)address = 1;
  if (strcmp(name, "divide") == 0) zero = getpid() / zero;
  if (strcmp(name, "illegal") == 0) __builtin_trap();
  if (strcmp(name, "abort") == 0) abort();
}

static char* protected_page;

static void unprotect_page(int signal_number) {
  (void)signal_number;
  mprotect(protected_page, 4096, PROT_WRITE);  // NOLINT(bugprone-signal-handler): a plain system call
}

/// Leaves the page fault vector in the thread's kernel state, then aborts in the handler of a sent signal.
static void abort_after_handled_fault(void) {
  protected_page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  signal(SIGSEGV, unprotect_page);
  *(volatile char*)protected_page = 1;
  signal(SIGUSR1, call_abort);
  raise(SIGUSR1);
}

int main(int argument_count, char** arguments) {
  if (argument_count != 3) return 2;
  pthread_t thread;
  pthread_create(&thread, NULL, wait_forever, NULL);
  install_handler(arguments[2]);
  if (strcmp(arguments[1], "sent") == 0) abort_after_handled_fault();
  cause_fault(arguments[1]);
  return 2;
}
