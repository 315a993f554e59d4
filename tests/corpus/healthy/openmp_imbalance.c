// One member of a team works while the others wait at the barrier.
#include <omp.h>

#include "../corpus.h"

int main(void) {
#pragma omp parallel num_threads(3)
  while (omp_get_thread_num() == 1 && is_before_deadline()) compute_batch();
}
