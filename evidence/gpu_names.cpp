#include "evidence/gpu_names.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/erase.hpp>

#include "evidence/gpu_apis.hpp"
#include "os/text_fields.hpp"

namespace hangtrap {
namespace {

constexpr std::string_view gpu_device_prefixes[] = {"/dev/kfd", "/dev/dri/", "/dev/nvidia", "/dev/accel/",
                                                    "/dev/dxg"};

constexpr std::string_view variable_prefixes[] = {
    "AMD_",         "AMDGPU_", "HSA_",    "HSAKMT_",      "HIP_",  "ROCM_",   "ROCR_",    "ROCP_",
    "ROCBLAS_",     "RCCL_",   "MIOPEN_", "GPU_",         "OCL_",  "OPENCL_", "POCL_",    "CL_CONFIG_",
    "RUSTICL_",     "ZE_",     "ZES_",    "ZET_",         "NEO_",  "IGC_",    "SYCL_",    "ONEAPI_",
    "CUDA_",        "CUBLAS_", "CUDNN_",  "NVIDIA_",      "NCCL_", "TORCH_",  "PYTORCH_", "TORCHINDUCTOR_",
    "TORCHDYNAMO_", "TRITON_", "OMP_",    "LIBOMPTARGET_"};
constexpr std::string_view variable_names[] = {"LD_LIBRARY_PATH", "LD_PRELOAD", "NEOReadDebugKeys",
                                               "PrintDebugMessages"};

// The vendor prefixes also match variables for registry logins, licence servers and rendezvous addresses.
constexpr std::string_view secret_name_parts[] = {
    "KEY",     "TOKEN", "SECRET",  "PASS",     "CRED",   "AUTH", "LICEN",
    "USER",    "MAIL",  "LOGIN",   "COOKIE",   "SERVER", "URL",  "ADDR",
    "COMM_ID", "PROXY", "ACCOUNT", "HOSTNAME", "HOSTID", "PWD",  "SESSION"};
// Harmless words that contain one of `secret_name_parts` as a substring.
constexpr std::string_view harmless_name_parts[] = {"USERPTR", "USER_OBJECT", "BYPASS",
                                                    "PASSES",  "ADDR2LINE",   "ADDRESS_SPACE"};

}  // namespace

bool is_gpu_variable(std::string_view name) {
  if (std::ranges::count(variable_names, name) != 0) return true;
  std::string upper_case_name = boost::to_upper_copy(std::string(name));
  for (const std::string_view word : harmless_name_parts) boost::erase_all(upper_case_name, word);
  return std::ranges::any_of(variable_prefixes, [&](auto prefix) { return name.starts_with(prefix); }) &&
         std::ranges::none_of(secret_name_parts,
                              [&](auto word) { return upper_case_name.find(word) != std::string::npos; });
}

bool is_gpu_api(std::string_view function) {
  if (function.find_first_of("(:") != std::string_view::npos) return false;
  const auto has_prefix = [&](std::string_view prefix) {
    if (prefix.empty() || !function.starts_with(prefix)) return false;
    const std::string_view suffix = function.substr(prefix.size());
    return prefix.ends_with('_') || (!suffix.empty() && suffix.front() >= 'A' && suffix.front() <= 'Z');
  };
  // Vulkan has no descriptor: only its function names are recognized.
  return has_prefix("vk") || std::ranges::any_of(gpu_apis, [&](const GpuApiDescriptor& api) {
           return std::ranges::any_of(api.function_prefixes, has_prefix);
         });
}

bool is_gpu_selection_variable(std::string_view name) {
  return name.ends_with("_VISIBLE_DEVICES") || name == "ZE_AFFINITY_MASK" || name == "GPU_DEVICE_ORDINAL";
}

bool is_gpu_device(std::string_view path) {
  return std::ranges::any_of(gpu_device_prefixes, [&](auto prefix) { return path.starts_with(prefix); });
}

std::vector<Variable> filter_gpu_variables(const std::vector<std::string>& environment) {
  std::vector<Variable> variables;
  for (std::string_view entry : environment) {
    const std::string_view name = os::take_until(entry, '=');
    if (is_gpu_variable(name)) variables.push_back({name, entry});
  }
  std::ranges::sort(variables, {}, [](const Variable& variable) { return std::string_view(variable.name); });
  return variables;
}

}  // namespace hangtrap
