// One thread spins until another has finished its computation.
#include "../corpus.h"

static volatile int done;

static void* compute(void* unused) {
  while (is_before_deadline()) compute_batch();
  done = 1;
  return unused;
}

int main(void) {
  start_thread(compute, NULL);
  while (!done) continue;
}
