// Two threads wait for each other's mutex, and one of the waits times out.
#include "../corpus.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t first_locks_held;

static void* lock_with_timeout(void* unused) {
  pthread_mutex_lock(&second);
  pthread_barrier_wait(&first_locks_held);
  const struct timespec deadline = {time(NULL) + 2, 0};
  pthread_mutex_timedlock(&first, &deadline);
  pthread_mutex_unlock(&second);
  return unused;
}

int main(void) {
  pthread_barrier_init(&first_locks_held, NULL, 2);
  pthread_mutex_lock(&first);
  start_thread(lock_with_timeout, NULL);
  pthread_barrier_wait(&first_locks_held);
  pthread_mutex_lock(&second);
}
