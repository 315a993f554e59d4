// A libcuda.so.1 over the simulated GPUs. It has no export tables, so NVIDIA's cudart cannot run on it.
// CUdeviceptr is declared as a pointer, which has the same ABI.
#include <sys/stat.h>

#include <cstdlib>
#include <map>
#include <string_view>
#include <vector>

#include "simulated_gpu.hpp"

using namespace simulated_gpu;

namespace {

void create_default_dump_pipe() {
  if (std::getenv("CUDA_ENABLE_USER_TRIGGERED_COREDUMP") != nullptr &&
      std::getenv("CUDA_COREDUMP_PIPE") == nullptr)
    ::mkfifo("corepipe", 0600);
}

constexpr int driver_version = 13000;

struct EntryPoint {
  std::string_view base_name;
  /// The CUDA version that introduced this signature.
  int version;
  bool is_per_thread;
  void* address;
};

std::vector<EntryPoint>& get_entry_points() {
  static std::vector<EntryPoint> entry_points;
  return entry_points;
}

bool add_entry_point(const EntryPoint& entry_point) noexcept {
  get_entry_points().push_back(entry_point);
  return true;
}

/// Returns a CUdriverProcAddressQueryResult. Does not use dlsym, which a program may interpose.
int find_entry_point(const char* base_name, void** address, int version, uint64_t flags) {
  require(base_name != nullptr && address != nullptr && version <= driver_version && flags <= 2);
  const bool is_per_thread = flags == 2;
  const EntryPoint* best = nullptr;
  bool is_known = false;
  for (const EntryPoint& entry : get_entry_points()) {
    if (entry.base_name != base_name) continue;
    is_known = true;
    if (entry.version > version || (entry.is_per_thread && !is_per_thread)) continue;
    if (best == nullptr ||
        std::pair(entry.version, entry.is_per_thread) > std::pair(best->version, best->is_per_thread))
      best = &entry;
  }
  *address = best != nullptr ? best->address : nullptr;
  if (best != nullptr) return 0;
  return is_known ? 2 : 1;
}

const char* get_error_name(int status) {
  static const std::map<int, const char*> names{
      {success, "CUDA_SUCCESS"},
      {invalid_value, "CUDA_ERROR_INVALID_VALUE"},
      {out_of_memory, "CUDA_ERROR_OUT_OF_MEMORY"},
      {not_initialized, "CUDA_ERROR_NOT_INITIALIZED"},
      {no_device, "CUDA_ERROR_NO_DEVICE"},
      {invalid_device, "CUDA_ERROR_INVALID_DEVICE"},
      {invalid_image, "CUDA_ERROR_INVALID_IMAGE"},
      {invalid_context, "CUDA_ERROR_INVALID_CONTEXT"},
      {invalid_handle, "CUDA_ERROR_INVALID_HANDLE"},
      {illegal_state, "CUDA_ERROR_ILLEGAL_STATE"},
      {not_found, "CUDA_ERROR_NOT_FOUND"},
      {not_ready, "CUDA_ERROR_NOT_READY"},
      {illegal_address, "CUDA_ERROR_ILLEGAL_ADDRESS"},
      {already_registered, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED"},
      {not_registered, "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED"},
      {capture_unsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"},
      {capture_invalidated, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED"},
      {captured_event, "CUDA_ERROR_CAPTURED_EVENT"},
      {unknown_error, "CUDA_ERROR_UNKNOWN"}};
  require(names.contains(status));
  return names.at(status);
}

/// CUlaunchConfig.
struct LaunchConfiguration {
  Dimensions grid, block;
  unsigned shared_memory_size;
  Stream* stream;
  void* attributes;
  unsigned attribute_count;
};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_ENTRY_POINT(base_name, symbol, version, per_thread, parameters, ...) \
  extern "C" int symbol parameters {                                                \
    [[maybe_unused]] constexpr bool is_per_thread = per_thread;                     \
    return catch_status([&] { __VA_ARGS__; });                                      \
  }                                                                                 \
  [[maybe_unused]] static const bool has_##symbol =                                 \
      add_entry_point({#base_name, version, per_thread, reinterpret_cast<void*>(symbol)});

/// A function that works before cuInit.
#define CUDA_EARLY_API(name, suffix, version, parameters, ...) \
  DEFINE_ENTRY_POINT(name, name##suffix, version, false, parameters, __VA_ARGS__)

#define CUDA_API(name, suffix, version, parameters, ...) \
  DEFINE_ENTRY_POINT(name, name##suffix, version, false, parameters, require_initialized(); __VA_ARGS__)

/// A function and its `variant` (_ptsz or _ptds) for the per-thread default stream.
#define CUDA_STREAM_API(name, suffix, variant, version, parameters, ...)                            \
  CUDA_API(name, suffix, version, parameters, __VA_ARGS__)                                          \
  DEFINE_ENTRY_POINT(name, name##suffix##variant, version, true, parameters, require_initialized(); \
                     __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

#define STREAM(handle) resolve_stream(handle, is_per_thread)

// clang-format off
CUDA_EARLY_API(cuInit, , 2000, (unsigned flags), initialize(flags); create_default_dump_pipe())
CUDA_EARLY_API(cuDriverGetVersion, , 2020, (int* version), store_result(version, driver_version))
CUDA_EARLY_API(cuGetErrorName, , 6000, (int status, const char** name), store_result(name, nullptr); *name = get_error_name(status))
CUDA_EARLY_API(cuGetErrorString, , 6000, (int status, const char** text), store_result(text, nullptr); *text = get_error_name(status))
CUDA_EARLY_API(cuGetProcAddress, , 11030, (const char* name, void** address, int version, uint64_t flags),
               require(find_entry_point(name, address, version, flags) == 0, not_found))
CUDA_EARLY_API(cuGetProcAddress, _v2, 12000, (const char* name, void** address, int version, uint64_t flags, int* result),
               const int found = find_entry_point(name, address, version, flags); if (result != nullptr) *result = found)

CUDA_API(cuDeviceGetCount, , 2000, (int* count), store_result(count, device_count))
CUDA_API(cuDeviceGet, , 2000, (int* device, int ordinal), store_result(device, check_device(ordinal)))
CUDA_API(cuDeviceGetName, , 2000, (char* name, int size, int device), copy_device_name(name, size, device))
CUDA_API(cuDeviceTotalMem, _v2, 3020, (size_t* size, int device), check_device(device); store_result(size, memory_size))
// Every attribute is 0, except for CAN_MAP_HOST_MEMORY and UNIFIED_ADDRESSING.
CUDA_API(cuDeviceGetAttribute, , 2000, (int* value, int attribute, int device),
         check_device(device); store_result(value, attribute == 19 || attribute == 41 ? 1 : 0))

CUDA_API(cuDevicePrimaryCtxRetain, , 7000, (Context** context, int device), store_result(context, retain_primary_context(device)))
CUDA_API(cuDevicePrimaryCtxRelease, , 7000, (int device), release_primary_context(device))
CUDA_API(cuDevicePrimaryCtxRelease, _v2, 11000, (int device), release_primary_context(device))
CUDA_API(cuCtxCreate, _v2, 3020, (Context** context, unsigned, int device), store_result(context, create_context(device)); push_context(*context))
CUDA_API(cuCtxCreate, _v4, 12050, (Context** context, void*, unsigned, int device), store_result(context, create_context(device)); push_context(*context))
CUDA_API(cuCtxDestroy, _v2, 4000, (Context* context), destroy_context(context))
CUDA_API(cuCtxGetCurrent, , 4000, (Context** context), store_result(context, find_current_context()))
CUDA_API(cuCtxSetCurrent, , 4000, (Context* context), set_current_context(context))
CUDA_API(cuCtxPushCurrent, _v2, 4000, (Context* context), push_context(context))
CUDA_API(cuCtxPopCurrent, _v2, 4000, (Context** context), Context* top = pop_context(); if (context != nullptr) *context = top)
CUDA_API(cuCtxGetDevice, , 2000, (int* device), store_result(device, get_device(get_current_context())))
CUDA_API(cuCtxGetDevice, _v2, 13000, (int* device, Context* context), store_result(device, get_device(context != nullptr ? context : get_current_context())))
CUDA_API(cuCtxSynchronize, , 2000, (), synchronize_context(get_current_context()))
CUDA_API(cuCtxSynchronize, _v2, 13000, (Context* context), synchronize_context(context != nullptr ? context : get_current_context()))

CUDA_API(cuMemGetInfo, _v2, 3020, (size_t* free_size, size_t* total_size), store_result(free_size, get_free_memory_size()); store_result(total_size, memory_size))
CUDA_API(cuMemAlloc, _v2, 3020, (void** address, size_t size), store_result(address, allocate_device_memory(size)))
CUDA_API(cuMemFree, _v2, 3020, (void* address), free_memory(address))
CUDA_API(cuMemAllocHost, _v2, 3020, (void** address, size_t size), store_result(address, allocate_host_memory(size)))
CUDA_API(cuMemHostAlloc, , 2020, (void** address, size_t size, unsigned), store_result(address, allocate_host_memory(size)))
CUDA_API(cuMemFreeHost, , 2000, (void* address), free_memory(address))
CUDA_API(cuMemHostRegister, _v2, 6050, (void* address, size_t size, unsigned), register_host_memory(address, size))
CUDA_API(cuMemHostUnregister, , 4000, (void* address), unregister_host_memory(address))
CUDA_API(cuMemHostGetDevicePointer, _v2, 3020, (void** address, void* host_address, unsigned), store_result(address, check_range(host_address, 1)))

CUDA_STREAM_API(cuMemcpy, , _ptds, 4000, (void* to, const void* from, size_t size), copy_and_wait(STREAM(nullptr), to, from, size, Direction::inferred))
CUDA_STREAM_API(cuMemcpyHtoD, _v2, _ptds, 3020, (void* to, const void* from, size_t size), copy_and_wait(STREAM(nullptr), to, from, size, Direction::host_to_device))
CUDA_STREAM_API(cuMemcpyDtoH, _v2, _ptds, 3020, (void* to, const void* from, size_t size), copy_and_wait(STREAM(nullptr), to, from, size, Direction::device_to_host))
CUDA_STREAM_API(cuMemcpyDtoD, _v2, _ptds, 3020, (void* to, const void* from, size_t size), enqueue_copy(STREAM(nullptr), to, from, size, Direction::device_to_device))
CUDA_STREAM_API(cuMemcpyAsync, , _ptsz, 4000, (void* to, const void* from, size_t size, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, Direction::inferred))
CUDA_STREAM_API(cuMemcpyHtoDAsync, _v2, _ptsz, 3020, (void* to, const void* from, size_t size, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, Direction::host_to_device))
CUDA_STREAM_API(cuMemcpyDtoHAsync, _v2, _ptsz, 3020, (void* to, const void* from, size_t size, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, Direction::device_to_host))
CUDA_STREAM_API(cuMemcpyDtoDAsync, _v2, _ptsz, 3020, (void* to, const void* from, size_t size, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, Direction::device_to_device))
CUDA_STREAM_API(cuMemsetD8, _v2, _ptds, 3020, (void* to, unsigned char value, size_t count), enqueue_fill(STREAM(nullptr), to, value, 1, count))
CUDA_STREAM_API(cuMemsetD32, _v2, _ptds, 3020, (void* to, unsigned value, size_t count), enqueue_fill(STREAM(nullptr), to, value, 4, count))
CUDA_STREAM_API(cuMemsetD8Async, , _ptsz, 3020, (void* to, unsigned char value, size_t count, Stream* stream), enqueue_fill(STREAM(stream), to, value, 1, count))
CUDA_STREAM_API(cuMemsetD32Async, , _ptsz, 3020, (void* to, unsigned value, size_t count, Stream* stream), enqueue_fill(STREAM(stream), to, value, 4, count))

CUDA_API(cuModuleLoad, , 2000, (Module** module, const char* path), get_current_context(); store_result(module, load_module_file(path)))
CUDA_API(cuModuleLoadData, , 2000, (Module** module, const void* image), get_current_context(); store_result(module, load_module(image)))
CUDA_API(cuModuleLoadDataEx, , 2010, (Module** module, const void* image, unsigned, int*, void**), get_current_context(); store_result(module, load_module(image)))
CUDA_API(cuModuleUnload, , 2000, (Module* module), unload_module(module))
CUDA_API(cuModuleGetFunction, , 2000, (Function** function, Module* module, const char* name), store_result(function, get_function(module, name)))
CUDA_API(cuLibraryLoadData, , 12000, (Module** library, const void* image, int*, void**, unsigned, int*, void**, unsigned), store_result(library, load_module(image)))
CUDA_API(cuLibraryUnload, , 12000, (Module* library), unload_module(library))
CUDA_API(cuLibraryGetKernel, , 12000, (Function** kernel, Module* library, const char* name), store_result(kernel, get_function(library, name, HandleKind::kernel)))
CUDA_API(cuKernelGetFunction, , 12000, (Function** function, Function* kernel), store_result(function, create_function(get_function_name(kernel, HandleKind::kernel))))
CUDA_API(cuFuncGetName, , 12030, (const char** name, Function* function), store_result(name, get_function_name(function)))
CUDA_API(cuKernelGetName, , 12030, (const char** name, Function* kernel), store_result(name, get_function_name(kernel, HandleKind::kernel)))

CUDA_STREAM_API(cuLaunchKernel, , _ptsz, 4000,
                (Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned, Stream* stream, void** arguments, void**),
                enqueue_kernel(STREAM(stream), function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments))
CUDA_STREAM_API(cuLaunchCooperativeKernel, , _ptsz, 9000,
                (Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned, Stream* stream, void** arguments),
                enqueue_kernel(STREAM(stream), function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments))
CUDA_STREAM_API(cuLaunchKernelEx, , _ptsz, 11060, (const LaunchConfiguration* launch, Function* function, void** arguments, void**),
                require(launch != nullptr); enqueue_kernel(STREAM(launch->stream), function, launch->grid, launch->block, arguments))
CUDA_STREAM_API(cuLaunchHostFunc, , _ptsz, 10000, (Stream* stream, void (*function)(void*), void* argument), enqueue_host_function(STREAM(stream), function, argument))

CUDA_API(cuStreamCreate, , 2000, (Stream** stream, unsigned flags), store_result(stream, create_stream(flags)))
CUDA_API(cuStreamCreateWithPriority, , 5050, (Stream** stream, unsigned flags, int), store_result(stream, create_stream(flags)))
CUDA_API(cuStreamDestroy, _v2, 4000, (Stream* stream), destroy_stream(stream))
CUDA_STREAM_API(cuStreamGetCtx, , _ptsz, 9020, (Stream* stream, Context** context), store_result(context, get_stream_context(STREAM(stream))))
CUDA_STREAM_API(cuStreamGetCtx, _v2, _ptsz, 12050, (Stream* stream, Context** context, void** green_context),
                store_result(context, get_stream_context(STREAM(stream))); if (green_context != nullptr) *green_context = nullptr)
CUDA_STREAM_API(cuStreamGetFlags, , _ptsz, 5050, (Stream* stream, unsigned* flags), store_result(flags, get_stream_flags(STREAM(stream))))
CUDA_STREAM_API(cuStreamQuery, , _ptsz, 2000, (Stream* stream), query_stream(STREAM(stream)))
CUDA_STREAM_API(cuStreamSynchronize, , _ptsz, 2000, (Stream* stream), synchronize_stream(STREAM(stream)))
CUDA_STREAM_API(cuStreamWaitEvent, , _ptsz, 3020, (Stream* stream, Event* event, unsigned), enqueue_event_wait(STREAM(stream), event))
CUDA_STREAM_API(cuStreamWriteValue32, , _ptsz, 8000, (Stream* stream, void* address, uint32_t value, unsigned), enqueue_write(STREAM(stream), address, value))
CUDA_STREAM_API(cuStreamWriteValue32, _v2, _ptsz, 11070, (Stream* stream, void* address, uint32_t value, unsigned), enqueue_write(STREAM(stream), address, value))

CUDA_API(cuEventCreate, , 2000, (Event** event, unsigned), store_result(event, create_event()))
CUDA_API(cuEventDestroy, _v2, 4000, (Event* event), destroy_event(event))
CUDA_STREAM_API(cuEventRecord, , _ptsz, 2000, (Event* event, Stream* stream), record_event(event, STREAM(stream)))
CUDA_STREAM_API(cuEventRecordWithFlags, , _ptsz, 11010, (Event* event, Stream* stream, unsigned), record_event(event, STREAM(stream)))
CUDA_API(cuEventQuery, , 2000, (Event* event), query_event(event))
CUDA_API(cuEventSynchronize, , 2000, (Event* event), synchronize_event(event))

CUDA_STREAM_API(cuStreamBeginCapture, _v2, _ptsz, 10010, (Stream* stream, int), begin_capture(STREAM(stream)))
CUDA_STREAM_API(cuStreamEndCapture, , _ptsz, 10000, (Stream* stream, Graph** graph), store_result(graph, end_capture(STREAM(stream))))
CUDA_STREAM_API(cuStreamIsCapturing, , _ptsz, 10000, (Stream* stream, int* status), store_result(status, get_capture_status(STREAM(stream))))
CUDA_API(cuGraphInstantiateWithFlags, , 11040, (Graph** executable, Graph* graph, unsigned long long), store_result(executable, instantiate_graph(graph)))
CUDA_STREAM_API(cuGraphLaunch, , _ptsz, 10000, (Graph* executable, Stream* stream), enqueue_graph(STREAM(stream), executable))
CUDA_API(cuGraphExecDestroy, , 10000, (Graph* executable), destroy_graph(executable))
CUDA_API(cuGraphDestroy, , 10000, (Graph* graph), destroy_graph(graph))
// clang-format on
