// The program says forever that it is still waiting.
#include "../corpus.h"

int main(void) {
  mark_root_cause();
  for (int attempt = 1;; ++attempt) {
    fprintf(stderr, "WARNING: fence not signalled after %d ms\n", attempt * 50);
    usleep(50000);  // root cause
  }
}
