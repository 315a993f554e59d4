// Lists the devices, creates a context, copies one word to each device and back, and releases everything.
// Repeats this from several threads. OpenCL has no call that shuts a runtime down.
//
//   c++ -std=c++17 -g -pthread opencl-init.cpp -lOpenCL

#include "../cycles.hpp"
#include "opencl.hpp"

namespace {

const scenario::Description description{
    "opencl-init", opencl::runtime,
    "initializes the runtime, uses each device and releases it, repeatedly and concurrently", 60,
    scenario::make_init_parameters("a layer for OPENCL_LAYERS")};

void round_trip_word(cl_device_id device) {
  cl_context context = CL_CREATE(clCreateContext, nullptr, 1U, &device, nullptr, nullptr);
  cl_command_queue queue = opencl::make_queue(context, device);
  const cl_uint expected = 42;
  cl_uint actual = 0;
  cl_mem buffer = opencl::make_buffer(context, sizeof expected);
  CL_CHECKED(clEnqueueFillBuffer, queue, buffer, &expected, sizeof expected, 0, sizeof expected, 0, nullptr,
             nullptr);
  CL_CHECKED(clEnqueueReadBuffer, queue, buffer, CL_TRUE, 0, sizeof actual, &actual, 0, nullptr, nullptr);
  if (actual != expected) scenario::fail("the word read back differs from the word written");
  CL_CHECKED(clReleaseMemObject, buffer);
  CL_CHECKED(clReleaseCommandQueue, queue);
  CL_CHECKED(clReleaseContext, context);
}

struct Session {
  std::vector<cl_device_id> devices = opencl::find_devices();

  void use(bool prints_devices) const {
    for (cl_device_id device : devices) {
      if (prints_devices) scenario::print_line("device: ", opencl::get_device_name(device));
      round_trip_word(device);
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  if (!settings["tools"].empty()) setenv("OPENCL_LAYERS", settings["tools"].c_str(), 1);
  scenario::run_init_cycles<Session>(settings);
}
