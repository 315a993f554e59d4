#pragma once

// The parts of CUDA's driver API that differ from HIP.

#include "../cuda_hip/api.hpp"

namespace cuda {

constexpr scenario::Runtime runtime{"CUDA", "libcuda.so.1", "-ldl"};

inline const char* get_status_name(int status) {
  const auto get_name = reinterpret_cast<int (*)(int, const char**)>(dlsym(RTLD_DEFAULT, "cuGetErrorName"));
  const char* name = nullptr;
  return get_name != nullptr && get_name(status, &name) == 0 ? name : nullptr;
}

struct Library {
  gpu::Handle handle = gpu::load_library(runtime, runtime.loader);
};

class Api : Library, public gpu::Api {
 public:
  Api() : gpu::Api(Vendor::nvidia, get_status_name) {}

  bool indicates_absent_gpu(int status) const override {
    constexpr int stub_library_status = 34;
    return status == stub_library_status ||
           (status == gpu::no_device_status &&
            (!scenario::has_nvidia_gpu() || gpu::is_any_variable_set({"CUDA_VISIBLE_DEVICES"})));
  }

  bool is_integrated(int device) const override {
    constexpr int integrated_attribute = 18;
    int value = 0;
    get_attribute(&value, integrated_attribute, device);
    return value != 0;
  }

  gpu::Context open_context(int device, bool is_primary) const override {
    gpu::Context context{device, nullptr, is_primary};
    is_primary ? retain_primary_context_(&context.handle, device)
               : create_context_(&context.handle, 0, device);
    make_current(context);
    return context;
  }

  std::optional<gpu::Context> open_context_if_available(int device) const override {
    constexpr int device_unavailable_status = 46;
    gpu::Context context{device};
    const int status = retain_primary_context_.call_unchecked(&context.handle, device);
    if (status == gpu::out_of_memory_status || status == device_unavailable_status) {
      scenario::print_line("device ", device,
                           " is not used: ", retain_primary_context_.describe_status(status));
      return std::nullopt;
    }
    retain_primary_context_.check_status(status);
    make_current(context);
    return context;
  }

  void make_current(const gpu::Context& context) const override { set_current_context_(context.handle); }

  void close_context(const gpu::Context& context) const override {
    context.is_primary ? release_primary_context_(context.device) : destroy_context_(context.handle);
  }

 private:
  const gpu::Function<gpu::Handle*, int> retain_primary_context_{"cuDevicePrimaryCtxRetain", get_status_name};
  const gpu::Function<int> release_primary_context_{"cuDevicePrimaryCtxRelease_v2", get_status_name};
  const gpu::Function<gpu::Handle*, unsigned, int> create_context_{"cuCtxCreate_v2", get_status_name};
  const gpu::Function<gpu::Handle> destroy_context_{"cuCtxDestroy_v2", get_status_name};
  const gpu::Function<gpu::Handle> set_current_context_{"cuCtxSetCurrent", get_status_name};
};

}  // namespace cuda
