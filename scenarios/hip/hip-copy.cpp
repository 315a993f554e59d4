//   c++ -std=c++17 -g -pthread hip-copy.cpp -ldl

#include "../cuda_hip/copy_scenario.hpp"
#include "hip.hpp"

int main(int argc, char** argv) {
  const scenario::Settings settings(gpu::describe_copy_scenario("hip-copy", hip::runtime), argc, argv);
  gpu::run_copy_scenario<hip::Api>(settings);
}
