// A file is locked twice, through two descriptors.
#include <sys/file.h>

#include "../corpus.h"

int main(void) {
  mark_root_cause();
  flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
  flock(open("lock", O_RDWR), LOCK_EX);  // root cause
}
