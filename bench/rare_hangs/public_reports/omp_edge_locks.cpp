// Lock-order inversion: each edge locks its source vertex, then its target; two edges join one pair in
// opposite order. https://github.com/RainerKuemmerle/g2o/pull/324
#include <omp.h>
#include <cmath>
#include <cstddef>
#include <vector>

struct Vertex {
  omp_lock_t lock;
  double estimate = 0, gradient = 0;
};
struct Edge {
  std::size_t source, target;
};

static void accumulate_gradient(Vertex& source, Vertex& target) {
  const double residual = std::atan(target.estimate - source.estimate - 1.0);
  omp_set_lock(&source.lock);
  omp_set_lock(&target.lock);
  source.gradient -= residual;
  target.gradient += residual;
  omp_unset_lock(&target.lock);
  omp_unset_lock(&source.lock);
}

int main() {
  std::vector<Vertex> vertices(2000);
  for (auto& vertex : vertices) omp_init_lock(&vertex.lock);
  // Odometry edges form a chain; loop-closure edges are observed in both directions.
  std::vector<Edge> edges;
  for (std::size_t index = 0; index + 1 < vertices.size(); ++index) {
    edges.push_back({index, index + 1});
    if (index % 100 == 0) edges.push_back({index, (index + 1000) % vertices.size()});
  }
  for (int iteration = 0; iteration < 5; ++iteration) {
#pragma omp parallel for num_threads(2) schedule(dynamic, 64)
    for (std::size_t index = 0; index < edges.size(); ++index)
      accumulate_gradient(vertices[edges[index].source], vertices[edges[index].target]);
    for (auto& vertex : vertices) {
      vertex.estimate -= 0.1 * vertex.gradient;
      vertex.gradient = 0;
    }
  }
  for (auto& vertex : vertices) omp_destroy_lock(&vertex.lock);
  return std::isfinite(vertices.back().estimate) ? 0 : 1;
}
