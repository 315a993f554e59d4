// The main thread waits on a condition variable for a worker that sleeps and prints.
#include "../corpus.h"

static pthread_mutex_t state_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t state_changed = PTHREAD_COND_INITIALIZER;
static int is_finished;

static void* process_items(void* unused) {
  for (int item = 0; is_before_deadline(); ++item, usleep(200000)) dprintf(STDOUT_FILENO, "item %d\n", item);
  pthread_mutex_lock(&state_mutex);
  is_finished = 1;
  pthread_cond_signal(&state_changed);
  pthread_mutex_unlock(&state_mutex);
  return unused;
}

int main(void) {
  pthread_mutex_lock(&state_mutex);
  start_thread(process_items, NULL);
  while (!is_finished) pthread_cond_wait(&state_changed, &state_mutex);
}
