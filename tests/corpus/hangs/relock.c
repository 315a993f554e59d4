// The only thread locks a mutex that it already holds.
#include "../corpus.h"

int main(void) {
  static pthread_mutex_t state = PTHREAD_MUTEX_INITIALIZER;
  mark_root_cause();
  pthread_mutex_lock(&state);
  pthread_mutex_lock(&state);  // root cause
}
