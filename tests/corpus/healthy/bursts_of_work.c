// Short computations with sleeps between them.
#include "../corpus.h"

int main(void) {
  while (is_before_deadline()) {
    for (const double end = get_monotonic_seconds() + 0.06; get_monotonic_seconds() < end;) compute_batch();
    usleep(60000);
  }
}
