// An error path does not return its slot to a counting semaphore.
#include "../corpus.h"

static sem_t free_slots;

int main(void) {
  mark_root_cause();
  sem_init(&free_slots, 0, 2);
  for (int request = 0; request < 8; ++request) {
    sem_wait(&free_slots);  // root cause
    if (access("missing-input", R_OK) != 0) continue;
    sem_post(&free_slots);
  }
}
