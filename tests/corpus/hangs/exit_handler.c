// An exit handler waits for a thread that has exited.
#include "../corpus.h"

static void shut_down(void) {
  mark_root_cause();
  BLOCK_FOREVER();  // root cause
}

int main(void) {
  atexit(shut_down);
  puts("all done");
}
