// A lock cycle through a recursive, a robust and a priority-inheriting mutex, and a stream's lock.
#include "../corpus.h"

static pthread_mutex_t locks[3];
static pthread_barrier_t first_locks_held;

static void acquire_lock(long index) {
  if (index == 3) flockfile(stderr);                  // root cause
  if (index != 3) pthread_mutex_lock(&locks[index]);  // root cause
}

static void* lock_pair(void* position) {
  mark_root_cause();
  acquire_lock((long)position);
  pthread_barrier_wait(&first_locks_held);
  acquire_lock(((long)position + 1) % 4);
  return NULL;
}

int main(void) {
  pthread_mutexattr_t kinds[3];
  for (int index = 0; index < 3; ++index) pthread_mutexattr_init(&kinds[index]);
  pthread_mutexattr_settype(&kinds[0], PTHREAD_MUTEX_RECURSIVE);
  pthread_mutexattr_setrobust(&kinds[1], PTHREAD_MUTEX_ROBUST);
  pthread_mutexattr_setprotocol(&kinds[2], PTHREAD_PRIO_INHERIT);
  for (int index = 0; index < 3; ++index) pthread_mutex_init(&locks[index], &kinds[index]);
  pthread_barrier_init(&first_locks_held, NULL, 4);
  for (long position = 0; position < 4; ++position) start_thread(lock_pair, (void*)position);
  pause();
}
