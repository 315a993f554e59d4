// Threads move particles between cells, and lock the source cell first. One pair of moves has opposite
// directions.
#include <omp.h>

#include <cmath>

int main() {
  constexpr int cell_count = 8;
  omp_lock_t locks[cell_count];
  double masses[cell_count] = {};
  for (omp_lock_t& lock : locks) omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
  {
    const int thread = omp_get_thread_num();
    for (int step = 0; step < 20; ++step) {
      double mass = 0;
      for (int particle = 0; particle < 5000; ++particle) mass += std::sqrt(particle + step);
      const bool crosses_boundary = step == 8 + 4 * thread;
      const int source = crosses_boundary ? 3 + thread : 4 * thread + step % 3;
      const int target = crosses_boundary ? 4 - thread : source + 1;
      omp_set_lock(&locks[source]);
      omp_set_lock(&locks[target]);
      masses[source] -= mass;
      masses[target] += mass;
      omp_unset_lock(&locks[target]);
      omp_unset_lock(&locks[source]);
    }
  }
  return std::isfinite(masses[0]) ? 0 : 1;
}
