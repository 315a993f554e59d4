// The main thread locks a mutex twice, and leaves the unlock to a worker.
#include "../corpus.h"

static pthread_mutex_t finished = PTHREAD_MUTEX_INITIALIZER;

static void* work(void* unused) {
  while (is_before_deadline()) compute_batch();
  pthread_mutex_unlock(&finished);
  return unused;
}

int main(void) {
  pthread_mutex_lock(&finished);
  start_thread(work, NULL);
  pthread_mutex_lock(&finished);
}
