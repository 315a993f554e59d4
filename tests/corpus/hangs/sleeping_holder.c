// Several threads queue for a mutex whose holder polls forever.
#include "../corpus.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t held;

static void* hold_lock(void* unused) {
  mark_root_cause();
  pthread_mutex_lock(&lock);
  sem_post(&held);
  for (;;) usleep(50000);  // root cause
  return unused;
}

static void* wait_for_lock(void* unused) {
  pthread_mutex_lock(&lock);
  return unused;
}

int main(void) {
  sem_init(&held, 0, 0);
  start_thread(hold_lock, NULL);
  sem_wait(&held);
  for (int waiter = 0; waiter < get_run_number(); ++waiter) start_thread(wait_for_lock, NULL);
  wait_for_lock(NULL);
}
