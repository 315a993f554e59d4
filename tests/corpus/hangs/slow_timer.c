// Polls less often than a snapshot lasts.
#include "../corpus.h"

int main(void) {
  mark_root_cause();
  for (;;) usleep(1300 * 1000);  // root cause
}
