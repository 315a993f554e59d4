// Two threads acquire an rwlock and a mutex in opposite order.
#include "../corpus.h"

static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t statistics_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t first_locks_held;

static void* resize_table(void* unused) {
  mark_root_cause();
  pthread_rwlock_wrlock(&table_lock);
  pthread_barrier_wait(&first_locks_held);
  pthread_mutex_lock(&statistics_mutex);  // root cause
  return unused;
}

int main(void) {
  pthread_barrier_init(&first_locks_held, NULL, 2);
  start_thread(resize_table, NULL);
  mark_root_cause();
  pthread_mutex_lock(&statistics_mutex);
  pthread_barrier_wait(&first_locks_held);
  pthread_rwlock_rdlock(&table_lock);  // root cause
}
