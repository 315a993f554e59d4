// A spin that spends nearly all its time in the functions that it calls.
#include "../corpus.h"

static volatile int fences[2];

__attribute__((noinline)) static int first_is_done(void) {
  return __sync_fetch_and_add(&fences[0], 0) + __sync_fetch_and_add(&fences[0], 0);
}

__attribute__((noinline)) static int second_is_done(void) {
  return fences[1];
}

int main(void) {
  mark_spinning_root_cause();
  while (!first_is_done() && !second_is_done()) continue;  // root cause
}
