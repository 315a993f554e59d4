// All private values are the marker "zanzibar" or the number 0x5a4e5a42. For each of two devices, a thread
// repeatedly creates a context, builds, launches and releases. With an argument, each iteration uses new
// threads.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>
#include <thread>

constexpr int rounds = 8;
const char* zanzibar_source = R"(
  typedef struct { float a, b, c; } zanzibar_triple;
  kernel void zanzibar_solve(global uint* zanzibar_data, uint key, local float* tile, zanzibar_triple weights) {
    zanzibar_data[get_global_id(0)] ^= key + ZANZIBAR_SALT;
  })";

void zanzibar_round(cl_device_id device) {
  const cl_uint key = 0x5a4e5a42;
  const float weights[3] = {1, 2, 3};
  const size_t items = 64;
  std::string data;
  while (data.size() < items * 4) data += "zanzibar";
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &zanzibar_source, nullptr, nullptr);
  clBuildProgram(program, 1, &device,
                 "-DZANZIBAR_SALT=1515084354 -D ZANZIBAR_TWO=zanzibar -I/tmp/zanzibar -cl-mad-enable",
                 nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, "zanzibar_solve", nullptr);
  cl_mem buffer =
      clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, data.size(), data.data(), nullptr);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  clSetKernelArg(kernel, 1, sizeof key, &key);
  clSetKernelArg(kernel, 2, 128, nullptr);
  clSetKernelArg(kernel, 3, sizeof weights, weights);
  for (int launch = 0; launch < 20; ++launch)
    clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, 0, nullptr, nullptr);
  for (size_t offset = 0; offset < data.size(); offset += 16)
    clEnqueueReadBuffer(queue, buffer, CL_TRUE, offset, 16, &data[offset], 0, nullptr, nullptr);
  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
}

int main(int argc, char**) {
  cl_platform_id platform = nullptr;
  cl_device_id devices[2] = {};
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 2, devices, nullptr);
  const auto work = [&](cl_device_id device) {
    for (int round = 0; round < (argc > 1 ? 1 : rounds); ++round) zanzibar_round(device);
  };
  for (int round = 0; round < (argc > 1 ? rounds : 1); ++round) {
    const std::jthread first(work, devices[0]);
    const std::jthread second(work, devices[1]);
  }
}
