// A signal is sent before anyone waits for it, beside a pool that is merely idle.
#include "../corpus.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ready = PTHREAD_COND_INITIALIZER;

static void* wait_for_work(void* unused) {
  BLOCK_FOREVER();
  return unused;
}

static void* consume(void* unused) {
  mark_root_cause();
  pthread_mutex_lock(&lock);
  pthread_cond_wait(&ready, &lock);  // root cause
  return unused;
}

int main(void) {
  for (int worker = 0; worker < get_run_number(); ++worker) start_thread(wait_for_work, NULL);
  pthread_cond_signal(&ready);
  pthread_join(start_thread(consume, NULL), NULL);
}
