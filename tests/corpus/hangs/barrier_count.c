// A barrier counts one thread more than the program starts.
#include "../corpus.h"

static pthread_barrier_t step_finished;

static void* run_step(void* unused) {
  mark_root_cause();
  pthread_barrier_wait(&step_finished);  // root cause
  return unused;
}

int main(void) {
  pthread_barrier_init(&step_finished, NULL, 3);
  start_thread(run_step, NULL);
  pthread_join(start_thread(run_step, NULL), NULL);
}
