// One worker of a pool is stuck in its task, the others are idle, and the main thread waits for the result.
#include "../corpus.h"

static sem_t task_added;
static sem_t task_finished;

__attribute__((noinline)) static void run_task(void) {
  mark_root_cause();
  BLOCK_FOREVER();  // root cause
}

static void* run_worker(void* unused) {
  while (sem_wait(&task_added) == 0) {
    run_task();
    sem_post(&task_finished);
  }
  return unused;
}

int main(void) {
  sem_init(&task_added, 0, 1);
  sem_init(&task_finished, 0, 0);
  for (int worker = 0; worker < 4; ++worker) start_thread(run_worker, NULL);
  sem_wait(&task_finished);
}
