// One member of a team never reaches the barrier.
#include <omp.h>

#include "../corpus.h"

int main(void) {
#pragma omp parallel num_threads(4)
  {
    if (omp_get_thread_num() == 2) {
      mark_root_cause();
      BLOCK_FOREVER();  // root cause
    }
#pragma omp barrier
  }
}
