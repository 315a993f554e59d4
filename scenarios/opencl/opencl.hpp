#pragma once

// Device discovery for the OpenCL scenarios.

#include <glob.h>

#include "status.hpp"

namespace opencl {

constexpr scenario::Runtime runtime{"OpenCL", "libOpenCL.so.1", "-lOpenCL"};

/// Calls a function that returns an object and reports its status through its last argument.
template <class Function, class... Arguments>
auto create_object(const char* name, Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  const auto object = function(arguments..., &status);
  check_status(status, name);
  return object;
}

#define CL_CREATE(function, ...) opencl::create_object(#function, function, __VA_ARGS__)

template <class Value>
Value get_info(cl_device_id device, cl_device_info attribute) {
  Value value{};
  CL_CHECKED(clGetDeviceInfo, device, attribute, sizeof value, &value, nullptr);
  return value;
}

inline std::string get_device_name(cl_device_id device) {
  char name[1024] = "";
  CL_CHECKED(clGetDeviceInfo, device, CL_DEVICE_NAME, sizeof name - 1, name, nullptr);
  return name;
}

inline bool uses_host_memory(cl_device_id device) {
  return (get_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0 ||
         get_info<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE;
}

inline std::vector<cl_device_id> list_devices(cl_platform_id platform, cl_device_type type) {
  cl_uint count = 0;
  const cl_int status = clGetDeviceIDs(platform, type, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND) return {};
  check_status(status, "clGetDeviceIDs");
  std::vector<cl_device_id> devices(count);
  if (count != 0) CL_CHECKED(clGetDeviceIDs, platform, type, count, devices.data(), nullptr);
  return devices;
}

/// Returns the vendor whose runtime is registered and whose GPU is present, or "". The loader silently drops
/// a runtime that fails to initialize.
inline std::string get_expected_vendor() {
  const std::string vendors_path =
      scenario::get_environment_variable("OCL_ICD_VENDORS", "/etc/OpenCL/vendors");
  std::string libraries = vendors_path + scenario::read_file(vendors_path);
  glob_t files{};
  glob((vendors_path + "/*.icd").c_str(), 0, nullptr, &files);
  for (size_t index = 0; index < files.gl_pathc; ++index)
    libraries += scenario::read_file(files.gl_pathv[index]);
  globfree(&files);
  const auto is_registered = [&](const char* library) {
    return libraries.find(library) != std::string::npos;
  };
  if (is_registered("libamdocl") && scenario::has_amd_gpu()) return "AMD";
  if (is_registered("libnvidia-opencl") && scenario::has_nvidia_gpu()) return "NVIDIA";
  return is_registered("libigdrcl") && scenario::has_intel_gpu() ? "Intel" : "";
}

/// The GPUs of the first platform that has any, or else the first platform's other devices.
inline std::vector<cl_device_id> find_devices() {
  // On a machine without a GPU, PoCL provides two CPU devices.
  [[maybe_unused]] static const int once = setenv("POCL_DEVICES", "pthread pthread", 0);
  cl_uint count = 0;
  const cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (status != CL_PLATFORM_NOT_FOUND_KHR) check_status(status, "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  if (count != 0) CL_CHECKED(clGetPlatformIDs, count, platforms.data(), nullptr);
  for (cl_platform_id platform : platforms) {
    if (auto devices = list_devices(platform, CL_DEVICE_TYPE_GPU); !devices.empty()) return devices;
  }
  if (const std::string vendor = get_expected_vendor(); !vendor.empty()) {
    scenario::fail(vendor, "'s OpenCL runtime and GPU are present, but ",
                   count == 0 ? "clGetPlatformIDs returned " + get_status_name(status)
                              : "clGetDeviceIDs returned " + get_status_name(CL_DEVICE_NOT_FOUND));
  }
  for (cl_platform_id platform : platforms) {
    if (auto devices = list_devices(platform, CL_DEVICE_TYPE_ALL); !devices.empty()) return devices;
  }
  scenario::skip(count == 0 ? "no OpenCL platform is installed" : "no OpenCL platform has a device");
}

inline cl_command_queue make_queue(cl_context context, cl_device_id device) {
  return CL_CREATE(clCreateCommandQueue, context, device, cl_command_queue_properties{0});
}

inline cl_mem make_buffer(cl_context context, size_t size) {
  return CL_CREATE(clCreateBuffer, context, cl_mem_flags{CL_MEM_READ_WRITE}, size, nullptr);
}

}  // namespace opencl
