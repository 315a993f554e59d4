// An OpenCL upload whose completion depends on the callback of a user event.
// Modelled on https://github.com/pocl/pocl/issues/1430
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <numeric>
#include <vector>

static void check_status(cl_int status, const char* function_name) {
  if (status == CL_SUCCESS) return;
  std::fprintf(stderr, "%s failed with status %d\n", function_name, status);
  std::exit(1);
}

static void CL_CALLBACK forward_status(cl_event /*event*/, cl_int status, void* user_data) {
  static_cast<std::promise<cl_int>*>(user_data)->set_value(status);
}

int main() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  cl_int status = CL_SUCCESS;
  check_status(clGetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
  check_status(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "clGetDeviceIDs");
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
  check_status(status, "clCreateContext");
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, &status);
  check_status(status, "clCreateCommandQueue");
  std::vector<int> input(4096);
  const size_t byte_count = input.size() * sizeof(int);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, byte_count, nullptr, &status);
  check_status(status, "clCreateBuffer");
  cl_event input_ready = clCreateUserEvent(context, &status);
  check_status(status, "clCreateUserEvent");

  std::promise<cl_int> input_status;
  std::future<cl_int> input_result = input_status.get_future();
  status = clSetEventCallback(input_ready, CL_COMPLETE, forward_status, &input_status);
  check_status(status, "clSetEventCallback");
  std::future<void> uploader = std::async(std::launch::async, [&] {
    if (input_result.get() != CL_COMPLETE) return;
    check_status(
        clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, byte_count, input.data(), 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
  });
  std::future<void> loader =
      std::async(std::launch::async, [&] { std::iota(input.begin(), input.end(), 0); });

  // A load that exceeds the timeout cancels the upload; cancellation is not a program error.
  const bool loaded = loader.wait_for(std::chrono::milliseconds(40)) == std::future_status::ready;
  status = clSetUserEventStatus(input_ready, loaded ? CL_COMPLETE : CL_OUT_OF_RESOURCES);
  check_status(status, "clSetUserEventStatus");
  loader.get();
  uploader.get();
  clReleaseEvent(input_ready);
  clReleaseMemObject(buffer);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return 0;
}
