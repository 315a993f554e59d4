//   c++ -std=c++17 -g -pthread hip-init.cpp -ldl

#include "../cuda_hip/init_scenario.hpp"
#include "hip.hpp"

int main(int argc, char** argv) {
  const scenario::Settings settings(
      gpu::describe_init_scenario("hip-init", hip::runtime, "a library for HSA_TOOLS_LIB"), argc, argv);
  gpu::run_init_scenario<hip::Api>(settings, "HSA_TOOLS_LIB");
}
