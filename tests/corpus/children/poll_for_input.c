// Polls for a file that is never created.
#include "../corpus.h"

int main(void) {
  mark_root_cause();
  while (access("input.ready", F_OK) != 0) usleep(20000);
}
