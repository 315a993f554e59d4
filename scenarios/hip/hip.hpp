#pragma once

// The parts of HIP that differ from CUDA's driver API.

#include "../cuda_hip/api.hpp"
#include "library_search.hpp"

namespace hip {

constexpr scenario::Runtime runtime{"HIP", "libamdhip64.so", "-ldl"};

inline const char* get_status_name(int status) {
  const auto get_name = reinterpret_cast<gpu::StatusNameGetter>(dlsym(RTLD_DEFAULT, "hipGetErrorName"));
  return get_name != nullptr ? get_name(status) : nullptr;
}

struct Library {
  std::string path = find_runtime_library();
  gpu::Handle handle = gpu::load_library(runtime, path);
};

class Api : public Library, public gpu::Api {
 public:
  Api() : gpu::Api(Vendor::amd, get_status_name) {}

  bool indicates_absent_gpu(int status) const override {
    constexpr int invalid_device_status = 101;
    return (status == gpu::no_device_status || status == invalid_device_status) &&
           (!scenario::has_amd_gpu() ||
            gpu::is_any_variable_set(
                {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}));
  }

  bool is_integrated(int device) const override {
    constexpr int integrated_attribute = 16;
    int value = 0;
    get_attribute(&value, integrated_attribute, device);
    return value != 0;
  }

  gpu::Context open_context(int device, bool) const override {
    set_device_(device);
    return {device};
  }

  void make_current(const gpu::Context& context) const override { set_device_(context.device); }
  /// HIP releases a device only at exit or in hipDeviceReset.
  void close_context(const gpu::Context&) const override {}

 private:
  const gpu::Function<int> set_device_{"hipSetDevice", get_status_name};
};

}  // namespace hip
