// A reader requests the write lock without releasing its read lock.
#include "../corpus.h"

static pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;

int main(void) {
  mark_root_cause();
  pthread_rwlock_rdlock(&cache_lock);
  pthread_rwlock_wrlock(&cache_lock);  // root cause
}
