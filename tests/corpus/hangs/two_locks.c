// Two threads take two mutexes in opposite order.
#include "../corpus.h"

pthread_mutex_t allocator = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t events = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t first_locks_held;

static void* allocate(void* unused) {
  mark_root_cause();
  pthread_mutex_lock(&allocator);
  pthread_barrier_wait(&first_locks_held);
  pthread_mutex_lock(&events);  // root cause
  return unused;
}

static void* wait_for_event(void* unused) {
  mark_root_cause();
  pthread_mutex_lock(&events);
  pthread_barrier_wait(&first_locks_held);
  pthread_mutex_lock(&allocator);  // root cause
  return unused;
}

int main(void) {
  pthread_barrier_init(&first_locks_held, NULL, 2);
  start_thread(allocate, NULL);
  pthread_join(start_thread(wait_for_event, NULL), NULL);
}
