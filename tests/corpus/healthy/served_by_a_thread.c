// The main thread only ever waits, for a worker that answers again and again.
#include "../corpus.h"

static sem_t answered;

static void* answer(void* unused) {
  for (;; usleep(20000)) sem_post(&answered);
  return unused;
}

int main(void) {
  sem_init(&answered, 0, 0);
  start_thread(answer, NULL);
  while (is_before_deadline()) sem_wait(&answered);
}
