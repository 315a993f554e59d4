#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>

#include "capture/device/runtimes/runtime_query.hpp"

namespace hangtrap::runtimes {

void query_opencl() {
  const RuntimeLibrary opencl("libOpenCL.so.1");
  std::vector<cl_platform_id> platforms(64);
  cl_uint count = 0;
  const long status = CALL_API(opencl, clGetPlatformIDs, 64U, platforms.data(), &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR) exit_with_error("no platform is installed");
  if (status != 0) exit_with_error(fmt::format("clGetPlatformIDs returned {}", status));
  platforms.resize(std::min<size_t>(count, platforms.size()));
  for (cl_platform_id platform : platforms) {
    std::vector<cl_device_id> devices(256);
    const long list_status =
        CALL_API(opencl, clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, 256U, devices.data(), &count);
    if (list_status == CL_DEVICE_NOT_FOUND || !check_status("clGetDeviceIDs", list_status)) continue;
    devices.resize(std::min<size_t>(count, devices.size()));
    for (cl_device_id device : devices) {
      char text[1024] = "";
      const auto print_text = [&](const char* key, cl_device_info parameter) {
        if (TRY_API(opencl, clGetDeviceInfo, device, parameter, sizeof text - 1, text, nullptr))
          print_property(key, text);
      };
      const auto print_number = [&](const char* key, cl_device_info parameter) {
        if (cl_ulong number = 0;
            TRY_API(opencl, clGetDeviceInfo, device, parameter, sizeof number, &number, nullptr))
          print_property(key, number);
      };
      print_text("device", CL_DEVICE_NAME);
      if (CALL_API(opencl, clGetPlatformInfo, platform, cl_platform_info{CL_PLATFORM_NAME}, sizeof text - 1,
                   text, nullptr) == 0)
        print_property("platform", text);
      print_text("version", CL_DEVICE_VERSION);
      print_text("driver version", CL_DRIVER_VERSION);
      print_number("compute units", CL_DEVICE_MAX_COMPUTE_UNITS);
      print_number("memory total", CL_DEVICE_GLOBAL_MEM_SIZE);
      print_number("largest allocation", CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    }
  }
}

}  // namespace hangtrap::runtimes
