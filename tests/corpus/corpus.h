#pragma once

// Each program exits at once in run 1, which gives the watchdog one passing run.

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static inline int get_run_number(void) {
  const char* run = getenv("HANGTRAP_RUN");
  return run != NULL ? atoi(run) : 2;
}

__attribute__((constructor(101))) static void exit_in_first_run(void) {
  if (get_run_number() == 1) _exit(0);
}

/// Gives the calling thread the name that the test expects of the root-cause thread. New threads inherit it.
static inline void mark_root_cause(void) {
  prctl(PR_SET_NAME, "root-cause");
}

/// Also lowers the thread's priority, so that its spin does not starve concurrent tests.
static inline void mark_spinning_root_cause(void) {
  mark_root_cause();
  setpriority(PRIO_PROCESS, 0, 10);
}

static inline pthread_t start_thread(void* (*function)(void*), void* argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, function, argument);
  return thread;
}

#define BLOCK_FOREVER()        \
  do {                         \
    sem_t unposted;            \
    sem_init(&unposted, 0, 0); \
    sem_wait(&unposted);       \
  } while (0)

static inline double get_monotonic_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/// Returns the duration of a healthy run, which exceeds the hang timeout.
static inline unsigned get_healthy_seconds(void) {
  const char* seconds = getenv("CORPUS_SECONDS");
  return seconds != NULL ? (unsigned)atoi(seconds) : 4;
}

/// Returns true for get_healthy_seconds() after the first call.
static inline int is_before_deadline(void) {
  static double deadline = 0;
  if (deadline == 0) deadline = get_monotonic_seconds() + get_healthy_seconds();
  return get_monotonic_seconds() < deadline;
}

static inline void compute_batch(void) {
  static __thread volatile double sum = 1;
  for (int step = 1; step < 3000000; ++step) sum = sum + 1.0 / step;
}
