// A computation that gets a small share of one processor, beside others that want it too.
#include <sched.h>

#include "../corpus.h"

int main(void) {
  cpu_set_t cpu_set;
  CPU_ZERO(&cpu_set);
  CPU_SET((size_t)sched_getcpu(), &cpu_set);
  sched_setaffinity(0, sizeof cpu_set, &cpu_set);
  is_before_deadline();
  for (int competitor = 0; competitor < 5 && fork() != 0; ++competitor) continue;
  while (is_before_deadline()) compute_batch();
  while (wait(NULL) > 0) continue;
}
