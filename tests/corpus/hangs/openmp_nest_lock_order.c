// Two team members acquire two nestable locks in opposite order.
#include <omp.h>

#include "../corpus.h"

static omp_nest_lock_t row_locks[2];

int main(void) {
  for (int row = 0; row < 2; ++row) omp_init_nest_lock(&row_locks[row]);
#pragma omp parallel num_threads(2)
  {
    const int row = omp_get_thread_num();
    mark_root_cause();
    omp_set_nest_lock(&row_locks[row]);
#pragma omp barrier
    omp_set_nest_lock(&row_locks[1 - row]);  // root cause
  }
}
