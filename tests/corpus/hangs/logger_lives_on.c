// The main thread is stuck while a logger goes on writing its file.
#include "../corpus.h"

static void* log_status(void* unused) {
  FILE* log = fopen("status.log", "w");
  for (int line = 0; fprintf(log, "sample %d\n", line) > 0 && fflush(log) == 0; ++line) usleep(50000);
  return unused;
}

int main(void) {
  start_thread(log_status, NULL);
  mark_root_cause();
  BLOCK_FOREVER();  // root cause
}
