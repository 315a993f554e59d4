// shapes SHAPE [COUNT]: builds a call stack of the given SHAPE, prints "ready" and stays there.
#include <alloca.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline, used))

void vendor_wait(void (*callback)(void));

static volatile int sink;
static int count = 1;

static void say(const char* word) {
  puts(word);
  fflush(stdout);
}

SEPARATE static void park(void) {
  while (sink >= 0) pause();
}

static inline __attribute__((always_inline)) void inlined_step(void) {
  park();
  ++sink;
}

SEPARATE static void inner(void) {
  inlined_step();
  ++sink;
}

/// Leaves stale frames on the stack that resemble live ones.
SEPARATE static void litter(int depth) {
  if (depth > 0) litter(depth - 1);
  ++sink;
}

SEPARATE static void with_alloca(size_t size, void (*next)(void)) {
  volatile char* scratch = alloca(size);
  scratch[0] = 1;
  next();
  sink += scratch[0];
}

SEPARATE static void outer(void) {
  litter(50);
  with_alloca(512 + (size_t)sink % 2, inner);
  ++sink;
}

static void* run_outer(void* unused) {
  outer();
  return unused;
}

SEPARATE static void recurse(int depth) {
  if (depth > 1) recurse(depth - 1);
  if (depth <= 1) park();
  ++sink;
}

static void on_signal(int number) {
  inner();
  sink += number;
}

SEPARATE static void read_the_clock(void) {
  for (struct timespec now; sink >= 0;) clock_gettime(CLOCK_MONOTONIC, &now);
}

SEPARATE static void through_generated_code(void) {
  // sub rsp, 24; call rdi; add rsp, 24; ret
  static const unsigned char code[] = {0x48, 0x83, 0xec, 0x18, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x18, 0xc3};
  void* page =
      mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ((void (*)(void (*)(void)))memcpy(page, code, sizeof code))(inner);
  ++sink;
}

static void* do_nothing(void* unused) {
  return unused;
}

static void churn(void) {
  for (pthread_t thread; pthread_create(&thread, NULL, do_nothing, NULL) == 0;) pthread_join(thread, NULL);
}

/// Ends the program if a wait is ever interrupted.
static void wait_in_epoll(void) {
  const int events = epoll_create1(0);
  for (struct epoll_event event; epoll_wait(events, &event, 1, count - 2) == 0;) {
    for (int step = 0; step < 200000; ++step) sink = step;
  }
  exit(errno);
}

static void epoll_below_alloca(void) {
  with_alloca(256 + (size_t)sink % 2, wait_in_epoll);
}

int main(int argc, char** argv) {
  const char* shape = argv[1];
  if (argc > 2) count = atoi(argv[2]);
  pthread_t thread;
  if (strcmp(shape, "threads") == 0 || strcmp(shape, "zombie-leader") == 0) {
    for (int started = 0; started < count; ++started) pthread_create(&thread, NULL, run_outer, NULL);
  }
  say("ready");
  if (strcmp(shape, "zombie-leader") == 0) pthread_exit(NULL);
  if (strcmp(shape, "recursion") == 0) recurse(count);
  if (strcmp(shape, "signal") == 0 && signal(SIGUSR1, on_signal) != SIG_ERR) raise(SIGUSR1);
  if (strcmp(shape, "clock") == 0) read_the_clock();
  if (strcmp(shape, "generated") == 0) through_generated_code();
  if (strcmp(shape, "churn") == 0) churn();
  if (strcmp(shape, "epoll") == 0) epoll_below_alloca();
  if (strcmp(shape, "vendor") == 0) vendor_wait(inner);
  outer();
  return sink;
}
