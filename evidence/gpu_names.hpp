#pragma once

#include <optional>
#include <string_view>

#include "evidence/process.hpp"

// Recognizes the function names, device paths and environment variables of GPU stacks.
namespace hangtrap {

/// True for names such as clFinish, zeInit, hsa_init and cudaMemcpy.
bool is_gpu_api(std::string_view function);

bool is_gpu_device(std::string_view path);

/// Returns the GPU-related variables among NAME=VALUE strings. Excludes any whose name suggests a secret.
std::vector<Variable> filter_gpu_variables(const std::vector<std::string>& environment);

/// True for variable names such as CUDA_VISIBLE_DEVICES.
bool is_gpu_selection_variable(std::string_view name);
bool is_gpu_variable(std::string_view name);

}  // namespace hangtrap
