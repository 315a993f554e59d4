// Builds with the driver's PTX compiler, so it needs no CUDA toolkit.
//
//   c++ -std=c++17 -g -pthread cuda-build.cpp -ldl

#include "../cuda_hip/build_scenario.hpp"
#include "cuda.hpp"

namespace {

const scenario::Description description = gpu::describe_build_scenario(
    "cuda-build", cuda::runtime,
    {{"contexts",
      "shared",
      {"choice", "shared|separate", "shared or separate"},
      "each device's primary context for all threads, or one context per thread"},
     {"kernel", "", scenario::file_type,
      "an additional PTX, cubin or fatbin file; it is loaded but not run"}});

std::string generate_ptx(uint32_t offset) {
  return scenario::concatenate(R"(.version 6.0
.target sm_50
.address_size 64
.visible .entry )",
                               gpu::get_kernel_name(offset), R"((.param .u64 out) {
  .reg .u32 block, block_size, thread, index, value;
  .reg .u64 base, address;
  mov.u32 block, %ctaid.x;
  mov.u32 block_size, %ntid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 index, block, block_size, thread;
  mad.lo.u32 value, index, 3, )",
                               offset, R"(;
  ld.param.u64 base, [out];
  mad.wide.u32 address, index, 4, base;
  st.u32 [address], value;
  ret;
}
)");
}

class Builder {
 public:
  Builder(const cuda::Api&, const scenario::Settings&) {}

  gpu::Module build_kernel(uint32_t offset) const { return build_user_kernel(generate_ptx(offset)); }

  gpu::Module build_user_kernel(const std::string& image) const {
    constexpr int error_log_option = 5;
    constexpr int error_log_size_option = 6;
    std::string log(1 << 20, '\0');
    int options[] = {error_log_option, error_log_size_option};
    void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
    gpu::Module module;
    const int status = load_module_.call_unchecked(&module.handle, image.c_str(), 2, options, values);
    if (status != 0) scenario::print_line(log.c_str());
    load_module_.check_status(status);
    return module;
  }

 private:
  const gpu::Function<gpu::Handle*, const void*, unsigned, int*, void**> load_module_{"cuModuleLoadDataEx",
                                                                                      cuda::get_status_name};
};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  gpu::run_build_scenario<cuda::Api, Builder>(settings, settings["contexts"] == "shared");
}
