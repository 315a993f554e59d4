// Builds with hiprtc, and loads the code object as a module.
//
//   c++ -std=c++17 -g -pthread hip-build.cpp -ldl

#include "../cuda_hip/build_scenario.hpp"
#include "hip.hpp"

namespace {

const scenario::Description description = gpu::describe_build_scenario(
    "hip-build", hip::runtime,
    {{"defines", "40", scenario::count_type, "-D options in each build"},
     {"kernel", "", scenario::file_type, "an additional HIP source file; it is built and loaded but not run"},
     {"options", "", scenario::text_type, "additional build options"}});

/// Returns the hiprtc of the same installation as `runtime_library`. In early ROCm 5 it is part of the
/// runtime.
gpu::Handle load_compiler_library(const hip::Library& runtime_library) {
  const std::string stem = "libamdhip64";
  std::string path = runtime_library.path;
  path.replace(path.rfind(stem), stem.size(), "libhiprtc");
  gpu::Handle library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
  return library != nullptr ? library : runtime_library.handle;
}

class Builder {
 public:
  Builder(const hip::Api& api, const scenario::Settings& settings)
      : library_(load_compiler_library(api)),
        define_count_(static_cast<uint32_t>(settings.get_count("defines"))) {
    std::istringstream option_stream(settings["options"]);
    for (std::string option; option_stream >> option;) user_options_.push_back(option);
  }

  gpu::Module build_kernel(uint32_t offset) const {
    std::vector<std::string> options = user_options_;
    std::string terms;
    // The terms add up to `offset`, modulo 2^32.
    for (uint32_t index = 0; index < define_count_; ++index) {
      options.push_back(
          scenario::concatenate("-DTERM_", index, '=', index == 0 ? offset - (define_count_ - 1) : 1, 'u'));
      terms += scenario::concatenate(" + TERM_", index);
    }
    return build_module(scenario::concatenate("extern \"C\" __global__ void ", gpu::get_kernel_name(offset),
                                              "(unsigned* out) {\n"
                                              "  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                                              "  out[i] = i * 3u",
                                              terms, ";\n}\n"),
                        options);
  }

  gpu::Module build_user_kernel(const std::string& source) const {
    return build_module(source, user_options_);
  }

 private:
  gpu::Module build_module(const std::string& source, const std::vector<std::string>& options) const {
    std::vector<const char*> arguments(options.size());
    std::transform(options.begin(), options.end(), arguments.begin(),
                   [](const std::string& option) { return option.c_str(); });
    gpu::Handle program =
        gpu::create_object(create_program_, source.c_str(), "kernel.hip", 0, nullptr, nullptr);
    const int status =
        compile_program_.call_unchecked(program, static_cast<int>(arguments.size()), arguments.data());
    if (size_t log_size = 0; status != 0 && get_log_size_.call_unchecked(program, &log_size) == 0) {
      std::string log(log_size, '\0');
      get_log_.call_unchecked(program, log.data());
      scenario::print_line(log.c_str());
    }
    compile_program_.check_status(status);
    size_t code_size = 0;
    get_code_size_(program, &code_size);
    gpu::Module module{nullptr, std::vector<char>(code_size + 1)};
    get_code_(program, module.image.data());
    destroy_program_(&program);
    load_module_(&module.handle, module.image.data());
    return module;
  }

  template <class... Arguments>
  using Function = const gpu::Function<Arguments...>;

  gpu::Handle library_;
  uint32_t define_count_;
  std::vector<std::string> user_options_;
  gpu::StatusNameGetter get_result_name_ =
      reinterpret_cast<gpu::StatusNameGetter>(dlsym(library_, "hiprtcGetErrorString"));
  Function<gpu::Handle*, const char*, const char*, int, const char**, const char**> create_program_{
      "hiprtcCreateProgram", get_result_name_, library_};
  Function<gpu::Handle, int, const char**> compile_program_{"hiprtcCompileProgram", get_result_name_,
                                                            library_};
  Function<gpu::Handle, size_t*> get_log_size_{"hiprtcGetProgramLogSize", get_result_name_, library_};
  Function<gpu::Handle, char*> get_log_{"hiprtcGetProgramLog", get_result_name_, library_};
  Function<gpu::Handle, size_t*> get_code_size_{"hiprtcGetCodeSize", get_result_name_, library_};
  Function<gpu::Handle, char*> get_code_{"hiprtcGetCode", get_result_name_, library_};
  Function<gpu::Handle*> destroy_program_{"hiprtcDestroyProgram", get_result_name_, library_};
  Function<gpu::Handle*, const void*> load_module_{"hipModuleLoadData", hip::get_status_name};
};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  gpu::run_build_scenario<hip::Api, Builder>(settings);
}
