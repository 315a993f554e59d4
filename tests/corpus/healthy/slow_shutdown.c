// After steady output, an exit handler joins a thread that takes long to finish.
#include "../corpus.h"

static void* flush_cache(void* unused) {
  sleep(get_healthy_seconds());
  return unused;
}

static void shut_down(void) {
  pthread_join(start_thread(flush_cache, NULL), NULL);
}

int main(void) {
  atexit(shut_down);
  for (int step = 0; step < 5; ++step, usleep(50000)) dprintf(STDOUT_FILENO, "step %d\n", step);
}
