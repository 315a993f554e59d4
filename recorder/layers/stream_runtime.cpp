#include "recorder/layers/stream_runtime.hpp"

#include <link.h>

#include <climits>
#include <cstring>

#include "recorder/layers/symbol_lookup.hpp"
#include "recorder/layers/thread_buffers.hpp"

namespace hangtrap::probes {
namespace {

constexpr size_t marker_page_size = sizeof(QueueTable::markers);
constexpr unsigned register_as_mapped = 2;
constexpr unsigned non_blocking_stream_flag = 1;
constexpr int relaxed_capture_mode = 2;

/// Each context registers its own mapping of the markers, since a registration ends with its context.
struct MarkerMapping {
  std::atomic<uint64_t> context;
  std::atomic<void*> page;
  std::atomic<bool> is_unusable;
};

struct StreamRuntime {
  std::atomic<void*> library;
  std::atomic<bool> has_functions;
  int (*get_context)(uint64_t*);
  int (*get_device)(int*);
  int (*get_stream_context)(uint64_t, uint64_t*);
  int (*get_stream_device)(uint64_t, int*);
  int (*get_stream_flags)(uint64_t, unsigned*);
  int (*get_capture_status)(uint64_t, int*);
  int (*exchange_capture_mode)(int*);
  int (*get_primary_context_state)(int, unsigned*, int*);
  int (*get_function_name)(const char**, uint64_t);
  int (*get_kernel_name)(const char**, uint64_t);
  const char* (*get_hip_function_name)(uint64_t);
  const char* (*get_hip_stub_name)(uint64_t, uint64_t);
  int (*register_memory)(void*, size_t, unsigned);
  int (*get_device_pointer)(uint64_t*, void*, unsigned);
  int (*write_value)(uint64_t, uint64_t, uint32_t, unsigned);
  int (*peek_last_error)();
  int (*clear_last_error)();
  MarkerMapping marker_mappings[256];
};

constinit StreamRuntime stream_runtimes[2]{};

StreamRuntime& get_runtime_state(Api api) {
  return stream_runtimes[api == Api::cuda ? 0 : 1];
}

[[gnu::cold, gnu::noinline]] void load_runtime_functions(StreamRuntime& runtime, Api api) {
  void* library = find_runtime_library(api);
  if (library == nullptr) return;
  const auto load = [&](auto& function, const char* cuda_name, const char* hip_name) {
    if (const char* name = api == Api::cuda ? cuda_name : hip_name) load_function(function, library, name);
  };
  load(runtime.get_context, "cuCtxGetCurrent", nullptr);
  load(runtime.get_device, "cuCtxGetDevice", "hipGetDevice");
  load(runtime.get_stream_context, "cuStreamGetCtx", nullptr);
  load(runtime.get_stream_device, "cuStreamGetDevice", "hipStreamGetDevice");
  load(runtime.get_stream_flags, "cuStreamGetFlags", "hipStreamGetFlags");
  load(runtime.get_capture_status, "cuStreamIsCapturing", "hipStreamIsCapturing");
  load(runtime.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode",
       "hipThreadExchangeStreamCaptureMode");
  load(runtime.get_primary_context_state, "cuDevicePrimaryCtxGetState", nullptr);
  load(runtime.get_function_name, "cuFuncGetName", nullptr);
  load(runtime.get_kernel_name, "cuKernelGetName", nullptr);
  load(runtime.get_hip_function_name, nullptr, "hipKernelNameRef");
  load(runtime.get_hip_stub_name, nullptr, "hipKernelNameRefByPtr");
  load(runtime.register_memory, "cuMemHostRegister_v2", "hipHostRegister");
  load(runtime.get_device_pointer, "cuMemHostGetDevicePointer_v2", "hipHostGetDevicePointer");
  load(runtime.write_value, "cuStreamWriteValue32_v2", "hipStreamWriteValue32");
  load(runtime.peek_last_error, nullptr, "hipPeekAtLastError");
  load(runtime.clear_last_error, nullptr, "hipGetLastError");
  runtime.has_functions = true;
}

StreamRuntime& get_runtime(Api api) {
  StreamRuntime& runtime = get_runtime_state(api);
  if (!runtime.has_functions) load_runtime_functions(runtime, api);
  return runtime;
}

/// Returns whether `function` exists and succeeds. HIP stores a failure for hipGetLastError, where the
/// program must not find it.
template <class... Parameters>
bool call_runtime(const StreamRuntime& runtime, int (*function)(Parameters...),
                  std::type_identity_t<Parameters>... arguments) {
  if (function == nullptr) return false;
  const bool has_earlier_error = runtime.peek_last_error != nullptr && runtime.peek_last_error() != 0;
  if (function(arguments...) == 0) return true;
  if (runtime.clear_last_error != nullptr && !has_earlier_error) runtime.clear_last_error();
  return false;
}

/// Older HIP runtimes know the legacy stream only as the null stream.
uint64_t get_native_stream(Api api, uint64_t stream) {
  return api == Api::hip && stream == legacy_stream ? 0 : stream;
}

bool register_marker_page(const StreamRuntime& runtime, void* page) {
  // Another thread may be beginning a capture, during which a registration is otherwise an error.
  int capture_mode = relaxed_capture_mode;
  const bool is_relaxed = call_runtime(runtime, runtime.exchange_capture_mode, &capture_mode);
  const bool is_registered =
      call_runtime(runtime, runtime.register_memory, page, marker_page_size, register_as_mapped);
  if (is_relaxed) call_runtime(runtime, runtime.exchange_capture_mode, &capture_mode);
  return is_registered;
}

/// Returns 0 on failure. The address is queried each time: after a reset, writing to the old one would fault.
uint64_t get_marker_address(StreamRuntime& runtime, uint64_t context) {
  for (MarkerMapping& mapping : runtime.marker_mappings) {
    if (uint64_t found = mapping.context;
        found == 0 && mapping.context.compare_exchange_strong(found, context)) {
      void* page = map_trace_region(offsetof(TraceBuffer, queue_table), marker_page_size);
      if (page != nullptr && register_marker_page(runtime, page)) mapping.page = page;
      if (mapping.page == nullptr) post_notice(RecorderNotice::markers_unavailable);
    }
    if (mapping.context != context) continue;
    void* page = mapping.page;
    if (page == nullptr || mapping.is_unusable) return 0;
    uint64_t address = 0;
    if (call_runtime(runtime, runtime.get_device_pointer, &address, page, 0)) return address;
    register_marker_page(runtime, page);
    mapping.is_unusable = !call_runtime(runtime, runtime.get_device_pointer, &address, page, 0);
    if (mapping.is_unusable) post_notice(RecorderNotice::markers_unavailable);
    return mapping.is_unusable ? 0 : address;
  }
  return 0;
}

}  // namespace

void* find_runtime_library(Api api) {
  StreamRuntime& runtime = get_runtime_state(api);
  if (void* library = runtime.library) return library;
  struct Search {
    const char* prefix;
    char path[PATH_MAX];
  } search{api == Api::cuda ? "libcuda.so" : "libamdhip64", {}};
  const auto match_library = [](dl_phdr_info* module, size_t, void* search_pointer) -> int {
    auto& [prefix, path] = *static_cast<Search*>(search_pointer);
    const char* slash = strrchr(module->dlpi_name, '/');
    if (skip_prefix(slash != nullptr ? slash + 1 : module->dlpi_name, prefix) == nullptr) return 0;
    memcpy(path, module->dlpi_name, strnlen(module->dlpi_name, sizeof path - 1));
    return 1;
  };
  if (dl_iterate_phdr(match_library, &search) == 0) return nullptr;
  return runtime.library = dlopen(search.path, RTLD_LAZY | RTLD_NOLOAD);
}

uint64_t get_current_context(Api api) {
  const StreamRuntime& runtime = get_runtime(api);
  if (uint64_t context = 0; api == Api::cuda)
    return call_runtime(runtime, runtime.get_context, &context) ? context : 0;
  int device = 0;
  return call_runtime(runtime, runtime.get_device, &device) ? static_cast<uint64_t>(device) + 1 : 0;
}

StreamProperties query_stream_properties(Api api, uint64_t stream, uint64_t current_context) {
  const StreamRuntime& runtime = get_runtime(api);
  StreamProperties properties{current_context, -1, true};
  if (stream > per_thread_stream) {
    call_runtime(runtime, runtime.get_stream_context, stream, &properties.context);
    if (call_runtime(runtime, runtime.get_stream_device, stream, &properties.device) && api == Api::hip)
      properties.context = static_cast<uint64_t>(properties.device) + 1;
    if (unsigned flags = 0; call_runtime(runtime, runtime.get_stream_flags, stream, &flags))
      properties.is_blocking = (flags & non_blocking_stream_flag) == 0;
  }
  if (properties.device < 0 && properties.context == current_context)
    call_runtime(runtime, runtime.get_device, &properties.device);
  return properties;
}

[[gnu::noinline]] bool is_stream_capturing(Api api, uint64_t stream) {
  const StreamRuntime& runtime = get_runtime(api);
  int status = 0;
  return runtime.get_capture_status != nullptr &&
         (!call_runtime(runtime, runtime.get_capture_status, get_native_stream(api, stream), &status) ||
          status != 0);
}

bool is_primary_context_active(int32_t device) {
  const StreamRuntime& runtime = get_runtime(Api::cuda);
  unsigned flags = 0;
  int is_active = 0;
  return !call_runtime(runtime, runtime.get_primary_context_state, device, &flags, &is_active) ||
         is_active != 0;
}

[[gnu::cold, gnu::noinline]] const char* query_kernel_name(Api api, uint64_t function, bool is_host_stub) {
  const StreamRuntime& runtime = get_runtime(api);
  if (is_host_stub)
    return runtime.get_hip_stub_name != nullptr ? runtime.get_hip_stub_name(function, 0) : nullptr;
  if (runtime.get_hip_function_name != nullptr) return runtime.get_hip_function_name(function);
  // A launch accepts both kinds of handle, and each query rejects the other kind.
  const char* name = nullptr;
  return call_runtime(runtime, runtime.get_function_name, &name, function) ||
                 call_runtime(runtime, runtime.get_kernel_name, &name, function)
             ? name
             : nullptr;
}

[[gnu::noinline]] bool enqueue_marker_write(Api api, uint64_t context, uint64_t stream, uint64_t slot_index,
                                            uint32_t value) {
  StreamRuntime& runtime = get_runtime(api);
  if (runtime.write_value == nullptr) return post_notice(RecorderNotice::markers_unavailable), false;
  // A capture can also have begun through a function that the recorder does not know.
  if (is_stream_capturing(api, stream)) return false;
  const uint64_t address = get_marker_address(runtime, context);
  return address != 0 && call_runtime(runtime, runtime.write_value, get_native_stream(api, stream),
                                      address + slot_index * sizeof value, value, 0);
}

}  // namespace hangtrap::probes
