// An OpenCL layer with the fault "spin": on the second device, the build after the first DOUBLE_AFTER builds
// never returns.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <sched.h>

#include <atomic>

#include "faults.hpp"

/// Has the name of the function in which ROCr spins.
namespace rocr::AMD::AqlQueue {
[[gnu::noinline]] void ExecutePM4() {
  for (;;) ::sched_yield();
}
}  // namespace rocr::AMD::AqlQueue

namespace {

const cl_icd_dispatch* next_dispatch = nullptr;
cl_icd_dispatch layer_dispatch{};

cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                     void (*callback)(cl_program, void*), void* data) {
  static std::atomic<unsigned long> build_count = 0;
  cl_platform_id platform = nullptr;
  cl_device_id platform_devices[2] = {};
  next_dispatch->clGetPlatformIDs(1, &platform, nullptr);
  next_dispatch->clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, platform_devices, nullptr);
  if (count != 0 && doubles::should_spin(devices[0] == platform_devices[1] ? 1 : 0) &&
      ++build_count > doubles::get_environment_number("DOUBLE_AFTER", 0))
    rocr::AMD::AqlQueue::ExecutePM4();
  return next_dispatch->clBuildProgram(program, count, devices, options, callback, data);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cl_int clGetLayerInfo(cl_layer_info, size_t, void* value, size_t*) {
  *static_cast<cl_layer_api_version*>(value) = CL_LAYER_API_VERSION_100;
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entry_count, const cl_icd_dispatch* next, cl_uint* layer_entry_count,
                   const cl_icd_dispatch** table) {
  next_dispatch = next;
  layer_dispatch.clBuildProgram = build_program;
  *layer_entry_count = entry_count;
  *table = &layer_dispatch;
  return CL_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
