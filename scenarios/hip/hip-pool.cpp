//   c++ -std=c++17 -g -pthread hip-pool.cpp -ldl

#include "../cuda_hip/pool_scenario.hpp"
#include "hip.hpp"

int main(int argc, char** argv) {
  const scenario::Settings settings(gpu::describe_pool_scenario("hip-pool", hip::runtime), argc, argv);
  gpu::run_pool_scenario<hip::Api>(settings);
}
