// A libamdhip64.so over the simulated GPUs. As in the real library, any call initializes the runtime, and
// each thread starts with device 0 as its current device.
#include <map>
#include <mutex>
#include <utility>

#include "simulated_gpu.hpp"

using namespace simulated_gpu;

namespace {

thread_local int last_error = success;

template <class Body>
int run_call(Body body) {
  const int status = catch_status([&] {
    initialize(0);
    if (find_current_context() == nullptr) set_current_context(get_primary_context(0));
    body();
  });
  if (status != success && status != not_ready) last_error = status;
  return status;
}

Direction get_direction(int copy_kind) {
  constexpr Direction directions[] = {Direction::inferred, Direction::host_to_device,
                                      Direction::device_to_host, Direction::device_to_device,
                                      Direction::inferred};
  require(copy_kind >= 0 && copy_kind <= 4);
  return directions[copy_kind];
}

std::mutex stub_mutex;

/// The kernels that the program has registered, by the address of their host stub.
std::map<const void*, Function*>& get_stub_functions() {
  static auto& functions = *new std::map<const void*, Function*>;
  return functions;
}

Function* get_stub_function(const void* stub) {
  constexpr auto invalid_device_function = static_cast<Status>(98);
  const std::lock_guard lock(stub_mutex);
  require(get_stub_functions().contains(stub), invalid_device_function);
  return get_stub_functions().at(stub);
}

}  // namespace

extern "C" const char* hipGetErrorName(int status) {
  static const std::map<int, const char*> names{{success, "hipSuccess"},
                                                {invalid_value, "hipErrorInvalidValue"},
                                                {out_of_memory, "hipErrorOutOfMemory"},
                                                {not_initialized, "hipErrorNotInitialized"},
                                                {no_device, "hipErrorNoDevice"},
                                                {invalid_device, "hipErrorInvalidDevice"},
                                                {invalid_image, "hipErrorInvalidImage"},
                                                {invalid_context, "hipErrorInvalidContext"},
                                                {invalid_handle, "hipErrorInvalidHandle"},
                                                {illegal_state, "hipErrorIllegalState"},
                                                {not_found, "hipErrorNotFound"},
                                                {not_ready, "hipErrorNotReady"},
                                                {illegal_address, "hipErrorIllegalAddress"}};
  return names.contains(status) ? names.at(status) : "hipErrorUnknown";
}

extern "C" int hipGetLastError() {
  return std::exchange(last_error, success);
}

extern "C" void** __hipRegisterFatBinary(const void*) {
  static void* module;
  return &module;
}

extern "C" void __hipUnregisterFatBinary(void**) {}

extern "C" void __hipRegisterFunction(void**, const void* stub, char*, const char* name, unsigned, void*,
                                      void*, void*, void*, int*) {
  const std::lock_guard lock(stub_mutex);
  get_stub_functions()[stub] = create_function(name);
}

extern "C" const char* hipKernelNameRef(Function* function) {
  const char* name = nullptr;
  catch_status([&] { name = get_function_name(function); });
  return name;
}

extern "C" const char* hipKernelNameRefByPtr(const void* stub, Stream*) {
  const char* name = nullptr;
  catch_status([&] { name = get_function_name(get_stub_function(stub)); });
  return name;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define DEFINE_FUNCTION(symbol, per_thread, parameters, ...)    \
  extern "C" int symbol parameters {                            \
    [[maybe_unused]] constexpr bool is_per_thread = per_thread; \
    return run_call([&] { __VA_ARGS__; });                      \
  }

#define HIP_API(name, parameters, ...) DEFINE_FUNCTION(name, false, parameters, __VA_ARGS__)

/// A function and its variant for the per-thread default stream.
#define HIP_STREAM_API(name, parameters, ...) \
  HIP_API(name, parameters, __VA_ARGS__) DEFINE_FUNCTION(name##_spt, true, parameters, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

#define STREAM(handle) resolve_stream(handle, is_per_thread)

struct PitchedPointer {
  char* address;
  size_t pitch, width, height;
};

struct Extent {
  size_t width, height, depth;
};

/// Up to ROCm 6.0, programs call this function by its C++ name.
#define hipExtModuleLaunchKernel \
  _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j

// clang-format off
HIP_API(hipInit, (unsigned flags), initialize(flags))
HIP_API(hipRuntimeGetVersion, (int* version), store_result(version, 60342134))
HIP_API(hipGetDeviceCount, (int* count), store_result(count, device_count))
HIP_API(hipDeviceGet, (int* device, int ordinal), store_result(device, check_device(ordinal)))
HIP_API(hipDeviceGetName, (char* name, int size, int device), copy_device_name(name, size, device))
HIP_API(hipDeviceTotalMem, (size_t* size, int device), check_device(device); store_result(size, memory_size))
HIP_API(hipDeviceGetAttribute, (int* value, int, int device), check_device(device); store_result(value, 0))
HIP_API(hipSetDevice, (int device), set_current_context(get_primary_context(device)))
HIP_API(hipGetDevice, (int* device), store_result(device, get_device(get_current_context())))
HIP_API(hipDeviceSynchronize, (), synchronize_context(get_current_context()))

HIP_API(hipMemGetInfo, (size_t* free_size, size_t* total_size), store_result(free_size, get_free_memory_size()); store_result(total_size, memory_size))
HIP_API(hipMalloc, (void** address, size_t size), store_result(address, size != 0 ? allocate_device_memory(size) : nullptr))
HIP_API(hipFree, (void* address), free_memory(address))
HIP_API(hipHostMalloc, (void** address, size_t size, unsigned), store_result(address, allocate_host_memory(size)))
HIP_API(hipHostFree, (void* address), free_memory(address))
HIP_API(hipHostRegister, (void* address, size_t size, unsigned), register_host_memory(address, size))
HIP_API(hipHostUnregister, (void* address), unregister_host_memory(address))
HIP_API(hipHostGetDevicePointer, (void** address, void* host_address, unsigned), store_result(address, check_range(host_address, 1)))

HIP_STREAM_API(hipMemcpy, (void* to, const void* from, size_t size, int kind), copy_and_wait(STREAM(nullptr), to, from, size, get_direction(kind)))
HIP_API(hipMemcpyWithStream, (void* to, const void* from, size_t size, int kind, Stream* stream), copy_and_wait(STREAM(stream), to, from, size, get_direction(kind)))
HIP_API(hipMemcpyHtoD, (void* to, const void* from, size_t size), copy_and_wait(STREAM(nullptr), to, from, size, Direction::host_to_device))
HIP_API(hipMemcpyDtoH, (void* to, const void* from, size_t size), copy_and_wait(STREAM(nullptr), to, from, size, Direction::device_to_host))
HIP_STREAM_API(hipMemcpyAsync, (void* to, const void* from, size_t size, int kind, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, get_direction(kind)))
HIP_API(hipMemcpyHtoDAsync, (void* to, const void* from, size_t size, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, Direction::host_to_device))
HIP_API(hipMemcpyDtoHAsync, (void* to, const void* from, size_t size, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, Direction::device_to_host))
HIP_API(hipMemcpyDtoDAsync, (void* to, const void* from, size_t size, Stream* stream), enqueue_copy(STREAM(stream), to, from, size, Direction::device_to_device))
HIP_STREAM_API(hipMemset, (void* to, int value, size_t size), enqueue_fill(STREAM(nullptr), to, static_cast<uint32_t>(value), 1, size))
HIP_STREAM_API(hipMemsetAsync, (void* to, int value, size_t size, Stream* stream), enqueue_fill(STREAM(stream), to, static_cast<uint32_t>(value), 1, size))
HIP_API(hipMemsetD32Async, (void* to, int value, size_t count, Stream* stream), enqueue_fill(STREAM(stream), to, static_cast<uint32_t>(value), 4, count))
HIP_STREAM_API(hipMemset3DAsync, (PitchedPointer to, int value, Extent extent, Stream* stream),
               for (size_t row = 0; row < extent.height * extent.depth; ++row)
                 enqueue_fill(STREAM(stream), to.address + row * to.pitch, static_cast<uint32_t>(value), 1, extent.width))

HIP_API(hipModuleLoad, (Module** module, const char* path), store_result(module, load_module_file(path)))
HIP_API(hipModuleLoadData, (Module** module, const void* image), store_result(module, load_module(image)))
HIP_API(hipModuleUnload, (Module* module), unload_module(module))
HIP_API(hipModuleGetFunction, (Function** function, Module* module, const char* name), store_result(function, get_function(module, name)))
HIP_API(hipModuleLaunchKernel,
        (Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned, Stream* stream, void** arguments, void**),
        enqueue_kernel(STREAM(stream), function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, arguments))
HIP_API(hipExtModuleLaunchKernel,
        (Function* function, unsigned global_x, unsigned global_y, unsigned global_z, unsigned block_x, unsigned block_y, unsigned block_z, size_t, Stream* stream, void** arguments, void**, Event*, Event*, unsigned),
        enqueue_kernel(STREAM(stream), function, {global_x / block_x, global_y / block_y, global_z / block_z}, {block_x, block_y, block_z}, arguments))
HIP_API(hipGetFuncBySymbol, (Function** function, const void* stub), store_result(function, get_stub_function(stub)))
HIP_STREAM_API(hipLaunchKernel, (const void* stub, Dimensions grid, Dimensions block, void** arguments, size_t, Stream* stream),
               enqueue_kernel(STREAM(stream), get_stub_function(stub), grid, block, arguments))
HIP_STREAM_API(hipLaunchHostFunc, (Stream* stream, void (*function)(void*), void* argument), enqueue_host_function(STREAM(stream), function, argument))

HIP_API(hipStreamCreate, (Stream** stream), store_result(stream, create_stream(0)))
HIP_API(hipStreamCreateWithFlags, (Stream** stream, unsigned flags), store_result(stream, create_stream(flags)))
HIP_API(hipStreamDestroy, (Stream* stream), destroy_stream(stream))
HIP_API(hipStreamGetDevice, (Stream* stream, int* device), store_result(device, get_device(get_stream_context(STREAM(stream)))))
HIP_API(hipStreamGetFlags, (Stream* stream, unsigned* flags), store_result(flags, get_stream_flags(STREAM(stream))))
HIP_STREAM_API(hipStreamQuery, (Stream* stream), query_stream(STREAM(stream)))
HIP_STREAM_API(hipStreamSynchronize, (Stream* stream), synchronize_stream(STREAM(stream)))
HIP_STREAM_API(hipStreamWaitEvent, (Stream* stream, Event* event, unsigned), enqueue_event_wait(STREAM(stream), event))
HIP_API(hipStreamWriteValue32, (Stream* stream, void* address, uint32_t value, unsigned), enqueue_write(STREAM(stream), address, value))

HIP_API(hipEventCreate, (Event** event), store_result(event, create_event()))
HIP_API(hipEventCreateWithFlags, (Event** event, unsigned), store_result(event, create_event()))
HIP_API(hipEventDestroy, (Event* event), destroy_event(event))
HIP_STREAM_API(hipEventRecord, (Event* event, Stream* stream), record_event(event, STREAM(stream)))
HIP_API(hipEventQuery, (Event* event), query_event(event))
HIP_API(hipEventSynchronize, (Event* event), synchronize_event(event))

HIP_STREAM_API(hipStreamBeginCapture, (Stream* stream, int), begin_capture(STREAM(stream)))
HIP_STREAM_API(hipStreamEndCapture, (Stream* stream, Graph** graph), store_result(graph, end_capture(STREAM(stream))))
HIP_STREAM_API(hipStreamIsCapturing, (Stream* stream, int* status), store_result(status, get_capture_status(STREAM(stream))))
HIP_API(hipGraphInstantiate, (Graph** executable, Graph* graph, void**, char*, size_t), store_result(executable, instantiate_graph(graph)))
HIP_API(hipGraphInstantiateWithFlags, (Graph** executable, Graph* graph, unsigned long long), store_result(executable, instantiate_graph(graph)))
HIP_STREAM_API(hipGraphLaunch, (Graph* executable, Stream* stream), enqueue_graph(STREAM(stream), executable))
HIP_API(hipGraphExecDestroy, (Graph* executable), destroy_graph(executable))
HIP_API(hipGraphDestroy, (Graph* graph), destroy_graph(graph))
// clang-format on
