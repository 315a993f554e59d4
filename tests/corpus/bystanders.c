// Linked into every native program. Starts the threads that CORPUS_BYSTANDER names, which are unrelated to
// the hang.
#include <string.h>

#include "corpus.h"
#include "loopback.h"

static void* log_uptime(void* unused) {
  const double start_time = get_monotonic_seconds();
  for (int count = 1;; ++count) {
    usleep(200000);
    dprintf(STDOUT_FILENO, "uptime %.1f s, sample %d\n", get_monotonic_seconds() - start_time, count);
  }
  return unused;
}

static void* wait_for_pool_job(void* unused) {
  static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t job_added = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&pool_mutex);
  for (;;) pthread_cond_wait(&job_added, &pool_mutex);
  return unused;
}

static void* read_control_pipe(void* unused) {
  int pipe_fds[2];
  if (pipe2(pipe_fds, O_CLOEXEC) != 0) abort();
  for (char command; read(pipe_fds[0], &command, 1) == 1;) continue;
  return unused;
}

static void* spin_for_events(void* unused) {
  static volatile int has_event;
  setpriority(PRIO_PROCESS, 0, 19);
  while (!has_event) continue;
  return unused;
}

static void* accept_connections(void* unused) {
  for (const int listener = listen_on_loopback();;) close(accept(listener, NULL, NULL));
  return unused;
}

__attribute__((constructor)) static void start_bystander(void) {
  static const struct {
    const char* name;
    void* (*function)(void*);
    int thread_count;
  } bystanders[] = {{"none", NULL, 0},
                    {"logger", log_uptime, 1},
                    {"idle-pool", wait_for_pool_job, 3},
                    {"pipe-reader", read_control_pipe, 1},
                    {"spinner", spin_for_events, 1},
                    {"accept-loop", accept_connections, 1}};
  const char* name = getenv("CORPUS_BYSTANDER");
  if (name == NULL) return;
  for (size_t index = 0; index < sizeof bystanders / sizeof *bystanders; ++index) {
    if (strcmp(name, bystanders[index].name) != 0) continue;
    for (int count = 0; count < bystanders[index].thread_count; ++count)
      start_thread(bystanders[index].function, NULL);
    return;
  }
  fprintf(stderr, "unknown CORPUS_BYSTANDER: %s\n", name);
  exit(2);
}
