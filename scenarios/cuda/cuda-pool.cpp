//   c++ -std=c++17 -g -pthread cuda-pool.cpp -ldl

#include "../cuda_hip/pool_scenario.hpp"
#include "cuda.hpp"

int main(int argc, char** argv) {
  const scenario::Settings settings(gpu::describe_pool_scenario("cuda-pool", cuda::runtime), argc, argv);
  gpu::run_pool_scenario<cuda::Api>(settings);
}
