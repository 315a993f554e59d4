// A long computation that prints nothing.
#include "../corpus.h"

int main(void) {
  while (is_before_deadline()) compute_batch();
}
