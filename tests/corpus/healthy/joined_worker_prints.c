// The main thread joins a worker that sleeps and prints, as a logger would.
#include "../corpus.h"

static void* process_items(void* unused) {
  for (int item = 0; is_before_deadline(); ++item, usleep(200000)) dprintf(STDOUT_FILENO, "item %d\n", item);
  return unused;
}

int main(void) {
  pthread_join(start_thread(process_items, NULL), NULL);
}
