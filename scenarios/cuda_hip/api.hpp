#pragma once

// The functions that CUDA's driver API and HIP have in common. They are resolved at run time, so that the
// scenarios build without either SDK. Handles and device addresses are declared as pointers.

#include <dlfcn.h>

#include <optional>

#include "../scenario.hpp"

namespace gpu {

using Handle = void*;

/// CUDA and HIP use the same values.
constexpr int out_of_memory_status = 2;
constexpr int not_initialized_status = 3;
constexpr int no_device_status = 100;
constexpr unsigned non_blocking_stream_flag = 1;
constexpr unsigned disable_timing_event_flag = 2;
constexpr unsigned portable_memory_flag = 1;

/// Loads the library `path`, or skips the run if it does not exist.
inline Handle load_library(const scenario::Runtime& runtime, const std::string& path) {
  if (Handle library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) return library;
  const std::string error = dlerror();
  if (error.find(path + ": cannot open shared object file") == 0)
    scenario::skip(runtime.name, " is not installed: there is no ", runtime.loader);
  // The error can contain the user's paths, which a result message must not.
  scenario::print_line(error);
  scenario::fail(runtime.loader, " is installed, but cannot be loaded");
}

using StatusNameGetter = const char* (*)(int status);

/// A library function that returns a status, which is 0 for success.
template <class... Arguments>
class Function {
 public:
  /// With RTLD_DEFAULT as `library`, a preloaded tracer intercepts the calls, as in a linked program.
  Function(const char* symbol, StatusNameGetter get_status_name, Handle library = RTLD_DEFAULT)
      : symbol_(symbol),
        get_status_name_(get_status_name),
        address_(reinterpret_cast<int (*)(Arguments...)>(dlsym(library, symbol))) {
    if (address_ == nullptr) scenario::skip("the installed runtime has no function ", symbol);
  }

  /// Fails the run unless the call succeeds.
  void operator()(Arguments... arguments) const { check_status(address_(arguments...)); }
  int call_unchecked(Arguments... arguments) const { return address_(arguments...); }

  void check_status(int status) const {
    if (status != 0) scenario::fail(describe_status(status));
  }

  std::string describe_status(int status) const {
    const char* name = get_status_name_(status);
    return scenario::concatenate(symbol_, " returned ", name != nullptr ? name : "an unknown status", " (",
                                 status, ')');
  }

 private:
  const char* symbol_;
  StatusNameGetter get_status_name_;
  int (*address_)(Arguments...);
};

struct Context {
  int device;
  /// Null for HIP, which has only a current device.
  Handle handle = nullptr;
  bool is_primary = true;
};

/// The built-in kernel takes one pointer, and computes out[i] = 3 * i + offset.
inline std::string get_kernel_name(uint32_t offset) {
  return scenario::concatenate("add_offset_", offset);
}

class Api {
 protected:
  enum class Vendor { nvidia, amd };

  /// The vendor's library must already be loaded.
  Api(Vendor vendor, StatusNameGetter get_status_name) : vendor_(vendor), get_status_name_(get_status_name) {}

  const Vendor vendor_;
  const StatusNameGetter get_status_name_;

 public:
  virtual ~Api() = default;

  // NOLINTBEGIN(bugprone-macro-parentheses)
#define GPU_FUNCTION(member, cuda_symbol, hip_symbol, ...)                   \
  const Function<__VA_ARGS__> member {                                       \
    vendor_ == Vendor::nvidia ? #cuda_symbol : #hip_symbol, get_status_name_ \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  // clang-format off
  GPU_FUNCTION(initialize,          cuInit,               hipInit,                  unsigned);
  GPU_FUNCTION(get_device_count,    cuDeviceGetCount,     hipGetDeviceCount,        int*);
  GPU_FUNCTION(get_device,          cuDeviceGet,          hipDeviceGet,             int*, int);
  GPU_FUNCTION(get_device_name,     cuDeviceGetName,      hipDeviceGetName,         char*, int, int);
  GPU_FUNCTION(get_memory_size,     cuDeviceTotalMem_v2,  hipDeviceTotalMem,        size_t*, int);
  GPU_FUNCTION(get_attribute,       cuDeviceGetAttribute, hipDeviceGetAttribute,    int*, int, int);
  GPU_FUNCTION(allocate_memory,     cuMemAlloc_v2,        hipMalloc,                void**, size_t);
  GPU_FUNCTION(free_memory,         cuMemFree_v2,         hipFree,                  void*);
  GPU_FUNCTION(allocate_pinned,     cuMemHostAlloc,       hipHostMalloc,            void**, size_t, unsigned);
  GPU_FUNCTION(free_pinned,         cuMemFreeHost,        hipHostFree,              void*);
  GPU_FUNCTION(fill_words,          cuMemsetD32Async,     hipMemsetD32Async,        void*, uint32_t, size_t, Handle);
  GPU_FUNCTION(copy_to_device,      cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync,       void*, void*, size_t, Handle);
  GPU_FUNCTION(copy_to_host,        cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync,       void*, void*, size_t, Handle);
  GPU_FUNCTION(copy_across_devices, cuMemcpyAsync,        hipMemcpyDtoDAsync,       void*, void*, size_t, Handle);
  GPU_FUNCTION(create_stream,       cuStreamCreate,       hipStreamCreateWithFlags, Handle*, unsigned);
  GPU_FUNCTION(destroy_stream,      cuStreamDestroy_v2,   hipStreamDestroy,         Handle);
  GPU_FUNCTION(synchronize_stream,  cuStreamSynchronize,  hipStreamSynchronize,     Handle);
  GPU_FUNCTION(enqueue_event_wait,  cuStreamWaitEvent,    hipStreamWaitEvent,       Handle, Handle, unsigned);
  GPU_FUNCTION(create_event,        cuEventCreate,        hipEventCreateWithFlags,  Handle*, unsigned);
  GPU_FUNCTION(destroy_event,       cuEventDestroy_v2,    hipEventDestroy,          Handle);
  GPU_FUNCTION(record_event,        cuEventRecord,        hipEventRecord,           Handle, Handle);
  GPU_FUNCTION(unload_module,       cuModuleUnload,       hipModuleUnload,          Handle);
  GPU_FUNCTION(get_function,        cuModuleGetFunction,  hipModuleGetFunction,     Handle*, Handle, const char*);
  GPU_FUNCTION(launch_kernel,       cuLaunchKernel,       hipModuleLaunchKernel,    Handle, unsigned, unsigned, unsigned,
               unsigned, unsigned, unsigned, unsigned, Handle, void**, void**);
  // clang-format on
#undef GPU_FUNCTION

  /// Whether the initialization result `status` means that this process has no GPU, as opposed to a faulty
  /// one.
  virtual bool indicates_absent_gpu(int status) const = 0;
  virtual bool is_integrated(int device) const = 0;

  /// Opens the primary context of `device`, or else a new one. The context is current afterwards.
  virtual Context open_context(int device, bool is_primary) const = 0;
  /// Returns std::nullopt if another process has exclusive use of `device` or has allocated all its memory.
  virtual std::optional<Context> open_context_if_available(int device) const {
    return open_context(device, true);
  }
  virtual void make_current(const Context& context) const = 0;
  virtual void close_context(const Context& context) const = 0;
};

inline bool is_any_variable_set(std::initializer_list<const char*> names) {
  return std::any_of(names.begin(), names.end(),
                     [](const char* name) { return std::getenv(name) != nullptr; });
}

/// Initializes the runtime and returns its devices. Skips the run if there is none.
inline std::vector<int> find_devices(const Api& api) {
  const int status = api.initialize.call_unchecked(0);
  if (status != 0 && api.indicates_absent_gpu(status))
    scenario::skip("there is no GPU: ", api.initialize.describe_status(status));
  api.initialize.check_status(status);
  int count = 0;
  api.get_device_count(&count);
  if (count <= 0) scenario::skip("the runtime has no device");
  std::vector<int> devices(static_cast<size_t>(count));
  for (int ordinal = 0; ordinal < count; ++ordinal)
    api.get_device(&devices[static_cast<size_t>(ordinal)], ordinal);
  return devices;
}

inline void print_device_names(const Api& api, const std::vector<int>& devices) {
  for (const int device : devices) {
    char name[256] = "";
    api.get_device_name(name, sizeof name - 1, device);
    scenario::print_line("device: ", name);
  }
}

/// Calls a function that returns a handle or an address through its first argument.
template <class Creator, class... Arguments>
Handle create_object(const Creator& function, Arguments... arguments) {
  Handle handle = nullptr;
  function(&handle, arguments...);
  return handle;
}

inline Handle make_stream(const Api& api) {
  return create_object(api.create_stream, non_blocking_stream_flag);
}

inline uint32_t* make_pinned_buffer(const Api& api, size_t size) {
  return static_cast<uint32_t*>(create_object(api.allocate_pinned, size, portable_memory_flag));
}

}  // namespace gpu
