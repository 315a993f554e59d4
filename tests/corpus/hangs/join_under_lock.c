// The main thread joins a thread that needs the mutex it holds.
#include "../corpus.h"

static pthread_mutex_t state = PTHREAD_MUTEX_INITIALIZER;

static void* finish(void* unused) {
  mark_root_cause();
  pthread_mutex_lock(&state);  // root cause
  return unused;
}

int main(void) {
  mark_root_cause();
  pthread_mutex_lock(&state);
  pthread_join(start_thread(finish, NULL), NULL);  // root cause
}
