#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "evidence/call_classification.hpp"

// One descriptor per GPU API. To add an API, add its library table and its descriptor here; to record it,
// also add an Api enumerator and a call table in recorder/apis/. Patterns use RE2 syntax.
//
// The probes read descriptors at compile time only, since they do not link this directory.
namespace hangtrap {

enum class GpuVendor { none, amd, intel, nvidia };

/// Determines which libraries must come from the same installation.
enum class InstallationGroup {
  none,
  rocm,           ///< all must be under one ROCm installation prefix
  nvidia_driver,  ///< all must have the same driver version
  standalone,     ///< must not be loaded from two paths
};

struct GpuLibrary {
  /// Matches the file name between "lib" and the version or ".so".
  std::string_view stem_pattern;
  InstallationGroup installation_group = InstallationGroup::none;
  /// Set if loading the library indicates that this vendor's runtime is in use.
  GpuVendor vendor = GpuVendor::none;
  /// False if the pattern can also match a user's library, whose names must be redacted.
  bool is_public = true;
};

/// A scenario that initializes the runtime, to test whether the GPUs still respond.
struct HealthProbeDescriptor {
  std::string_view scenario;
  /// The scenario runs only if the hung run had loaded a library whose file name matches.
  std::string_view library_pattern;
};

enum class KernelFormat { opencl_c, spirv, ptx };

/// The properties of an API that a generated reproducer depends on.
struct ReproducerDescriptor {
  std::string_view include_directives;
  std::string_view build_flags;
  KernelFormat kernel_format;
  /// A release or reset takes effect even if submitted work still uses the object.
  bool releases_immediately = false;
  /// An event is created by the command that signals it, as opposed to a separate call.
  bool commands_create_events = false;
};

struct GpuApiDescriptor {
  /// Equals Runtime::name in the system state, if the runtime is queried.
  std::string_view name;
  /// Identifies its rows in the call table; std::nullopt if the recorder does not support it.
  std::optional<Api> recorded_api;

  std::span<const GpuLibrary> libraries;
  /// The file name prefix of its dispatch loader, if any. Runtime signatures omit the loader's frames.
  std::string_view loader_prefix;
  /// Matches, after "lib", the start of the file names that a vendor report lists.
  std::string_view reported_library_pattern;
  /// Matches the start of the names of its packages.
  std::string_view package_pattern;

  /// A prefix ends in '_' or is followed by a capital letter. Unused elements are empty.
  std::array<std::string_view, 3> function_prefixes;
  /// Matches the start of the names of runtime functions that are linked statically into programs.
  std::string_view static_function_pattern;
  /// Matches the functions that wait for no work of the program, so that the program cannot cause their hang.
  std::string_view self_contained_function_pattern;

  /// The prefix of its status constants.
  std::string_view status_prefix;
  /// A nonzero status that reports unfinished work and is not an error.
  std::optional<uint64_t> not_ready_status;
  /// Runtimes of other APIs call it. Such nested calls do not count as progress.
  bool is_base_layer = false;

  std::optional<HealthProbeDescriptor> health_probe;
  std::optional<ReproducerDescriptor> reproducer;
};

inline constexpr GpuLibrary hsa_libraries[] = {
    {"hsa-runtime64", InstallationGroup::rocm, GpuVendor::amd},
    {"hsakmt|amd_comgr|roctracer64", InstallationGroup::rocm},
    {.stem_pattern = R"(rocprofiler\w*)", .installation_group = InstallationGroup::rocm, .is_public = false},
    {"rocprofiler(64|-sdk|-register)|rocm_smi64|drm(_amdgpu)?"}};

inline constexpr GpuApiDescriptor hsa_descriptor{
    .name = "HSA",
    .recorded_api = Api::hsa,
    .libraries = hsa_libraries,
    .reported_library_pattern = "hsa-runtime|amd_comgr",
    .package_pattern = "amdgpu|amd-?comgr|amd-?smi|comgr|hsa|roc(m|r|t|prof)",
    .function_prefixes = {"hsa_"},
    .self_contained_function_pattern = "hsa_(init|executable_.*)",
    .status_prefix = "HSA_STATUS_",
    .is_base_layer = true,
    .health_probe = HealthProbeDescriptor{"hsa-init", "^libhsa-runtime64"}};

inline constexpr GpuLibrary level_zero_libraries[] = {
    {"ze_(loader|intel_gpu)", InstallationGroup::standalone, GpuVendor::intel},
    {"igc|igdgmm|sycl", InstallationGroup::standalone},
    {"ze_(tracing|validation)_layer|ur_(loader|adapter_[a-z_]+)"}};

inline constexpr GpuApiDescriptor level_zero_descriptor{
    .name = "Level Zero",
    .recorded_api = Api::level_zero,
    .libraries = level_zero_libraries,
    .loader_prefix = "libze_loader",
    .reported_library_pattern = "ze_",
    .package_pattern =
        "level-zero|ze([-1]|$)|igc|igd|intel[-_](level|igc|i915|gmm|compute|oneapi|fw|sycl|cmplr|extension)",
    .function_prefixes = {"ze", "zet", "zes"},
    .self_contained_function_pattern = "ze(Init.*|DriverGet|DeviceGet|ContextCreate|ModuleCreate)",
    .status_prefix = "ZE_RESULT_",
    .not_ready_status = 1,
    .health_probe = HealthProbeDescriptor{"ze-init", "^libze_loader"},
    .reproducer = ReproducerDescriptor{.include_directives = "#include <level_zero/ze_api.h>\n",
                                       .build_flags = "-lze_loader",
                                       .kernel_format = KernelFormat::spirv,
                                       .releases_immediately = true}};

inline constexpr GpuLibrary opencl_libraries[] = {
    {"OpenCL", InstallationGroup::standalone},
    {"amdocl64", InstallationGroup::rocm, GpuVendor::amd},
    {"igdrcl", InstallationGroup::standalone, GpuVendor::intel},
    {"intelocl", InstallationGroup::none, GpuVendor::intel},
    {"nvidia-opencl", InstallationGroup::nvidia_driver, GpuVendor::nvidia},
    {R"(pocl(-devices-\w+)?)"}};

inline constexpr GpuApiDescriptor opencl_descriptor{
    .name = "OpenCL",
    .recorded_api = Api::opencl,
    .libraries = opencl_libraries,
    .loader_prefix = "libOpenCL",
    .reported_library_pattern = "OpenCL|amdocl|igdrcl|nvidia-opencl|pocl",
    .package_pattern = "opencl|ocl-icd|pocl|mesa-opencl|intel[-_]opencl",
    .function_prefixes = {"cl"},
    .self_contained_function_pattern =
        "cl(GetPlatformIDs|GetDeviceIDs|CreateContext.*|CreateCommandQueue.*|(Build|Compile|Link)Program)",
    .status_prefix = "CL_",
    .health_probe = HealthProbeDescriptor{"opencl-init", R"(^libOpenCL\.)"},
    .reproducer = ReproducerDescriptor{
        .include_directives = "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl.h>\n",
        .build_flags = "-Wno-deprecated-declarations -lOpenCL",
        .kernel_format = KernelFormat::opencl_c,
        .commands_create_events = true}};

inline constexpr GpuLibrary cuda_libraries[] = {
    {"cuda", InstallationGroup::nvidia_driver, GpuVendor::nvidia},
    {"nvidia-(ml|ptxjitcompiler|gpucomp)", InstallationGroup::nvidia_driver},
    {"cudart|nccl", InstallationGroup::standalone, GpuVendor::nvidia},
    {"cublas|cudnn", InstallationGroup::standalone},
    {"cu(blas[Ll]t|fft|rand|solver|sparse|pti|file|dnn_[a-z_]+)"},
    {"nvrtc|nvJitLink|nvshmem_host|nvidia-[a-z-]+"}};

inline constexpr GpuApiDescriptor cuda_descriptor{
    .name = "CUDA",
    .recorded_api = Api::cuda,
    .libraries = cuda_libraries,
    .reported_library_pattern = R"(cuda\.|cudart|nccl)",
    .package_pattern = "nvidia|cuda|cublas|cudnn|nccl",
    .function_prefixes = {"cu", "cuda", "nccl"},
    // nvcc links the CUDA runtime statically by default.
    .static_function_pattern = "libcudart_static_|__cudart|cuda[A-Z][^(:]*$",
    .self_contained_function_pattern = "cuInit",
    .status_prefix = "CUDA_",
    .not_ready_status = 600,
    .health_probe = HealthProbeDescriptor{"cuda-init", R"(^libcuda\.)"},
    .reproducer = ReproducerDescriptor{
        .include_directives = "#include <cuda.h>\n",
        .build_flags = R"(-I"${CUDA_HOME:=/usr/local/cuda}/include" -L"$CUDA_HOME/lib64/stubs" -lcuda)",
        .kernel_format = KernelFormat::ptx}};

inline constexpr GpuLibrary hip_libraries[] = {
    {"amdhip64|rccl", InstallationGroup::rocm, GpuVendor::amd},
    {"hiprtc|roc(blas|fft|rand|solver|sparse)", InstallationGroup::rocm},
    {"rocblas[Ll]t|hip(blas([Ll]t)?|fft|rand|solver|sparse)|MIOpen"}};

inline constexpr GpuApiDescriptor hip_descriptor{
    .name = "HIP",
    .recorded_api = Api::hip,
    .libraries = hip_libraries,
    .reported_library_pattern = "amdhip|roc[a-z]+|hip[a-z]+",
    .package_pattern = "amdhip|(roc|hip)(blas|fft|rand|solver|sparse)|hip(cc|[-_]|$)|rccl|miopen",
    .function_prefixes = {"hip"},
    .self_contained_function_pattern = "hipInit",
    .status_prefix = "hip",
    .not_ready_status = 600,
    .health_probe = HealthProbeDescriptor{"hip-init", "^libamdhip64"}};

/// Health probes run in this order.
inline constexpr GpuApiDescriptor gpu_apis[] = {hsa_descriptor, level_zero_descriptor, opencl_descriptor,
                                                cuda_descriptor, hip_descriptor};

constexpr const GpuApiDescriptor& get_api_descriptor(Api api) {
  return *std::ranges::find(gpu_apis, std::optional(api), &GpuApiDescriptor::recorded_api);
}

/// Returns true if a reproducer can be generated from recorded calls of `api`.
constexpr bool supports_reproducer(Api api) {
  return get_api_descriptor(api).reproducer.has_value();
}

/// Returns "(a|b|...)" from the nonempty values of `field` in all descriptors.
std::string join_api_patterns(std::string_view GpuApiDescriptor::*field);

/// Returns "(a|b|...)" from the stem patterns of the libraries that satisfy `predicate`.
std::string join_library_stems(const std::function<bool(const GpuLibrary&)>& predicate);

/// Returns true if `file_name` starts with the loader prefix of any API.
bool is_gpu_api_loader(std::string_view file_name);

}  // namespace hangtrap
