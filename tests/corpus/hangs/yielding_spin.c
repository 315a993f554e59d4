// A spin that yields the CPU, and counts its iterations.
#include <sched.h>

#include "../corpus.h"

int main(void) {
  mark_spinning_root_cause();
  for (volatile unsigned long iterations = 1; iterations != 0; ++iterations) sched_yield();  // root cause
}
