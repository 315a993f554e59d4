//   c++ -std=c++17 -g -pthread cuda-copy.cpp -ldl

#include "../cuda_hip/copy_scenario.hpp"
#include "cuda.hpp"

int main(int argc, char** argv) {
  const scenario::Settings settings(gpu::describe_copy_scenario("cuda-copy", cuda::runtime), argc, argv);
  gpu::run_copy_scenario<cuda::Api>(settings);
}
