// Prints the kernels and warps of the GPU core in argument 1 as JSON. gpu_cores.py measures this program.

#include <cstdio>

#include "evidence/json.hpp"
#include "evidence/snapshot.hpp"
#include "symbolizer/cuda/core_reader.hpp"

int main(int argument_count, char** arguments) {
  if (argument_count != 2) {
    fmt::print(stderr, "usage: bench-gpu-core CORE\n");
    return 2;
  }
  const hangtrap::symbolizer::GpuCore core = hangtrap::symbolizer::read_gpu_core(arguments[1]);
  hangtrap::Snapshot snapshot;
  snapshot.queues = core.queues;
  snapshot.missing_evidence = core.missing_evidence;
  fmt::print("{}", hangtrap::to_json_line(snapshot));
}
