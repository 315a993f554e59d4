// A spin lock is taken twice.
#include "../corpus.h"

int main(void) {
  pthread_spinlock_t lock;
  mark_spinning_root_cause();
  pthread_spin_init(&lock, 0);
  pthread_spin_lock(&lock);
  pthread_spin_lock(&lock);  // root cause
}
