// Queries one GPU runtime for its devices. It is a separate process because a runtime can hang or crash.

#include "capture/device/runtimes/runtime_query.hpp"

int main(int argc, char** argv) {
  using namespace hangtrap::runtimes;
  const std::string_view name = argc == 2 ? argv[1] : "";
  const std::pair<std::string_view, void (*)()> queries[] = {
      {"OpenCL", query_opencl}, {"Level Zero", query_level_zero},
      {"Sysman", query_sysman}, {"HSA", query_hsa},
      {"NVML", query_nvml},     {"CUDA", query_cuda},
      {"HIP", query_hip}};
  for (const auto& [runtime, query] : queries) {
    if (runtime != name) continue;
    if (query == nullptr) exit_with_error("hangtrap was built without it");
    query();
  }
  // Runtimes also hang in their exit handlers.
  ::_exit(0);
}
