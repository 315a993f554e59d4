// An OpenCL loader that initializes one layer as Khronos' does from 2026.05.29, and whose clFinish never
// returns. With the fault "no-layers" it ignores OPENCL_LAYERS, and with "unknown-entry" it finds no function
// to initialize the layer with.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <dlfcn.h>

#include "faults.hpp"

namespace {

cl_icd_dispatch driver_dispatch{};
const cl_icd_dispatch* first_dispatch = nullptr;
void* layer = nullptr;

const cl_icd_dispatch& get_dispatch() {
  if (first_dispatch != nullptr) return *first_dispatch;
  driver_dispatch.clFlush = [](cl_command_queue) { return CL_SUCCESS; };
  driver_dispatch.clFinish = [](cl_command_queue) -> cl_int { doubles::block_in_driver(); };
  driver_dispatch.clGetExtensionFunctionAddress = [](const char*) -> void* { return &driver_dispatch; };
  first_dispatch = &driver_dispatch;
  const char* path = std::getenv("OPENCL_LAYERS");
  if (path == nullptr || doubles::has_fault("no-layers")) return *first_dispatch;
  layer = ::dlopen(path, RTLD_NOW);
  using Initializer = cl_int(cl_uint, const cl_icd_dispatch*, cl_uint*, const cl_icd_dispatch**, const void*);
  auto* initialize = reinterpret_cast<Initializer*>(::dlsym(layer, "clInitLayerWithProperties"));
  cl_uint entry_count = sizeof driver_dispatch / sizeof(void*);
  if (initialize == nullptr || doubles::has_fault("unknown-entry") ||
      initialize(entry_count, &driver_dispatch, &entry_count, &first_dispatch, nullptr) != CL_SUCCESS) {
    ::dlclose(layer);
    layer = nullptr;
  }
  return *first_dispatch;
}

__attribute__((destructor)) void unload_layer() {
  if (layer == nullptr) return;
  if (auto* deinitialize = reinterpret_cast<cl_int (*)()>(::dlsym(layer, "clDeinitLayer"))) deinitialize();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cl_int clFlush(cl_command_queue queue) {
  return get_dispatch().clFlush(queue);
}

cl_int clFinish(cl_command_queue queue) {
  return get_dispatch().clFinish(queue);
}

void* clGetExtensionFunctionAddress(const char* name) {
  return get_dispatch().clGetExtensionFunctionAddress(name);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
