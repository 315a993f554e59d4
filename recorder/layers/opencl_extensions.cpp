#include "recorder/layers/opencl_extensions.hpp"

#include <pthread.h>

namespace hangtrap::probes {
namespace {

// The signatures of the extension functions, which older headers lack.
using clMemBlockingFreeINTEL_type = cl_int(cl_context, void*);
template <class... Arguments>
using EnqueueFunction = cl_int(Arguments..., cl_uint, const cl_event*, cl_event*);
using clEnqueueMemcpyINTEL_type = EnqueueFunction<cl_command_queue, cl_bool, void*, const void*, size_t>;
using clEnqueueMemFillINTEL_type = EnqueueFunction<cl_command_queue, void*, const void*, size_t, size_t>;
using clEnqueueMemsetINTEL_type = EnqueueFunction<cl_command_queue, void*, cl_int, size_t>;
using clEnqueueMigrateMemINTEL_type = EnqueueFunction<cl_command_queue, const void*, size_t, cl_bitfield>;
using clEnqueueMemAdviseINTEL_type = EnqueueFunction<cl_command_queue, const void*, size_t, cl_uint>;
using clEnqueueCommandBufferKHR_type = EnqueueFunction<cl_uint, cl_command_queue*, void*>;

pthread_mutex_t extension_mutex = PTHREAD_MUTEX_INITIALIZER;

/// A wrapper forwards to one function, so that of a second platform is returned unchanged.
template <CallId call, class Function>
void* wrap_extension(void* address) {
  static void* wrapped_address = nullptr;
  auto* function = reinterpret_cast<Function*>(address);
  pthread_mutex_lock(&extension_mutex);
  if (wrapped_address == nullptr) {
    wrapped_address = address;
    wrap_and_track_slot<OpenclCallTracker, call>(function);
  }
  const bool is_wrapped = wrapped_address == address;
  pthread_mutex_unlock(&extension_mutex);
  if (is_wrapped) return reinterpret_cast<void*>(CallWrapper<call, Function*>::record_call);
  post_notice(RecorderNotice::unwrapped_opencl_extension);
  return address;
}

void* wrap_extension_by_name(const char* name, void* address) {
  if (address == nullptr || name == nullptr) return address;
#define CALL(call, category, text)
#define EXTENSION(call, category, text) \
  if (strcmp(name, #call) == 0) return wrap_extension<CallId::call, call##_type>(address);
#include "recorder/apis/opencl.def"
#undef CALL
  if (std::string_view(name).starts_with("clEnqueue"))
    post_notice(RecorderNotice::unwrapped_opencl_extension);
  return address;
}

}  // namespace

void intercept_extension_lookups(cl_icd_dispatch& dispatch) {
  if (dispatch.clGetExtensionFunctionAddress != nullptr) {
    dispatch.clGetExtensionFunctionAddress = [](const char* name) {
      return wrap_extension_by_name(name, lower_dispatch.clGetExtensionFunctionAddress(name));
    };
  }
  if (dispatch.clGetExtensionFunctionAddressForPlatform != nullptr) {
    dispatch.clGetExtensionFunctionAddressForPlatform = [](cl_platform_id platform, const char* name) {
      return wrap_extension_by_name(name,
                                    lower_dispatch.clGetExtensionFunctionAddressForPlatform(platform, name));
    };
  }
}

}  // namespace hangtrap::probes
