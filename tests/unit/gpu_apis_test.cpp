#include "evidence/gpu_apis.hpp"

#include "analysis/redaction/public_code.hpp"
#include "evidence/gpu_calls.hpp"
#include "evidence/gpu_names.hpp"
#include "tests/support/processes.hpp"

namespace hangtrap::test {
namespace {

TEST_CASE("gpu apis: every recorded API has exactly one descriptor") {
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Api>>([](auto enumerator) {
    CHECK(std::ranges::count(gpu_apis, std::optional(enumerator.value), &GpuApiDescriptor::recorded_api) ==
          1);
  });
}

TEST_CASE("gpu apis: libraries and functions are recognized, and similar names are not") {
  for (const char* file_name : {"libOpenCL.so.1", "libze_intel_gpu.so.1", "libhsa-runtime64.so.1.5.0",
                                "libcublasLt.so.12", "libamdhip64.so", "librocprofiler-sdk.so.0"})
    CHECK(analysis::is_gpu_library(file_name));
  for (const char* file_name : {"lib.so", "libcuda_solver.so", "librocprofiler_private.so"})
    CHECK_FALSE(analysis::is_gpu_library(file_name));
  for (const char* function : {"clFinish", "zesInit", "hsa_init", "cudaMemcpy", "hipInit", "vkQueueSubmit"})
    CHECK(is_gpu_api(function));
  for (const char* function : {"", "cl", "Solve", "closeFile", "clFinish(int)"})
    CHECK_FALSE(is_gpu_api(function));
  CHECK(is_gpu_api_loader("libze_loader.so.1"));
  CHECK_FALSE(is_gpu_api_loader("libcuda.so.1"));
}

}  // namespace
}  // namespace hangtrap::test
