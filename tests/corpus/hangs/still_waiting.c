// A timed wait is retried forever, with a notice after each timeout.
#include "../corpus.h"

static sem_t peer_connected;

int main(void) {
  mark_root_cause();
  sem_init(&peer_connected, 0, 0);
  for (int elapsed = 1;; ++elapsed) {
    const struct timespec deadline = {time(NULL) + 1, 100000000};
    if (sem_timedwait(&peer_connected, &deadline) == 0) return 0;  // root cause
    fprintf(stderr, "still waiting for 1 peer (%d s elapsed)\n", elapsed);
  }
}
