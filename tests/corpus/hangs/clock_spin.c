// A busy wait compares seconds with a deadline in milliseconds.
#include "../corpus.h"

int main(void) {
  mark_spinning_root_cause();
  const time_t deadline = time(NULL) * 1000 + 5;
  for (struct timespec now = {0}; now.tv_sec < deadline;) clock_gettime(CLOCK_REALTIME, &now);  // root cause
}
