// A thread ends without releasing its mutex.
#include "../corpus.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void* exit_with_lock(void* unused) {
  pthread_mutex_lock(&lock);
  return unused;
}

int main(void) {
  pthread_join(start_thread(exit_with_lock, NULL), NULL);
  mark_root_cause();
  pthread_mutex_lock(&lock);  // root cause
}
