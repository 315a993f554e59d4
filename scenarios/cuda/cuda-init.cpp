//   c++ -std=c++17 -g -pthread cuda-init.cpp -ldl

#include "../cuda_hip/init_scenario.hpp"
#include "cuda.hpp"

int main(int argc, char** argv) {
  const scenario::Settings settings(
      gpu::describe_init_scenario("cuda-init", cuda::runtime, "a library for CUDA_INJECTION64_PATH"), argc,
      argv);
  gpu::run_init_scenario<cuda::Api>(settings, "CUDA_INJECTION64_PATH");
}
