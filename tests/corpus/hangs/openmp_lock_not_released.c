// The primary thread reaches the implicit barrier with a lock that another team member needs.
#include <omp.h>

#include "../corpus.h"

int main(void) {
  omp_lock_t histogram_lock;
  omp_init_lock(&histogram_lock);
  omp_set_lock(&histogram_lock);
#pragma omp parallel num_threads(3)
  if (omp_get_thread_num() == 2) {
    mark_root_cause();
    omp_set_lock(&histogram_lock);  // root cause
    omp_unset_lock(&histogram_lock);
  }
  omp_unset_lock(&histogram_lock);
}
