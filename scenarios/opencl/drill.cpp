// Hangs on purpose in some runs, in clFinish behind a user event that is never completed. The GPU gets no
// work meanwhile, so this is safe on a shared machine.
//
//   c++ -std=c++17 -g drill.cpp -lOpenCL

#include "opencl.hpp"

namespace {

const scenario::Description description{
    "drill",
    opencl::runtime,
    "hangs on purpose in some runs, without loading the GPU, to demonstrate hangtrap",
    60,
    {{"every", "3", scenario::repetition_type, "hang in each run whose number is a multiple of this"}},
    true};

}  // namespace

int main(int argc, char** argv) {
  const scenario::Settings settings(description, argc, argv);
  const char* run = std::getenv("HANGTRAP_RUN");
  const bool hangs = std::strtoul(run != nullptr ? run : "1", nullptr, 10) % settings.get_count("every") == 0;

  scenario::send_heartbeat("start", 1);
  cl_device_id device = opencl::find_devices().front();
  settings.exit_if_check_only();
  scenario::print_line("drill on ", opencl::get_device_name(device),
                       hangs ? ": this run hangs on purpose" : "");
  cl_context context = CL_CREATE(clCreateContext, nullptr, 1U, &device, nullptr, nullptr);
  cl_command_queue queue = opencl::make_queue(context, device);
  cl_uint expected = 42;
  cl_uint actual = 0;
  cl_mem buffer =
      CL_CREATE(clCreateBuffer, context, cl_mem_flags{CL_MEM_COPY_HOST_PTR}, sizeof expected, &expected);
  cl_event user_event = CL_CREATE(clCreateUserEvent, context);
  CL_CHECKED(clEnqueueReadBuffer, queue, buffer, CL_FALSE, 0, sizeof actual, &actual, 1, &user_event,
             nullptr);
  if (!hangs) CL_CHECKED(clSetUserEventStatus, user_event, CL_COMPLETE);

  scenario::send_heartbeat("finish", 1, "2s");
  CL_CHECKED(clFinish, queue);
  scenario::send_heartbeat("release", 1);

  if (actual != expected) scenario::fail("the buffer read back differs from the buffer written");
  CL_CHECKED(clReleaseEvent, user_event);
  CL_CHECKED(clReleaseMemObject, buffer);
  CL_CHECKED(clReleaseCommandQueue, queue);
  CL_CHECKED(clReleaseContext, context);
}
