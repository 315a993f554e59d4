// A thread spins on a flag that nobody sets.
#include "../corpus.h"

static volatile int done;

static void* wait_for_flag(void* unused) {
  mark_spinning_root_cause();
  while (!done) continue;  // root cause
  return unused;
}

int main(void) {
  pthread_join(start_thread(wait_for_flag, NULL), NULL);
}
