// All private names contain the marker "zanzibar": the program, its source file, functions, thread, mutex,
// phase, exception and the file on which it waits. It throws if argv[1] starts with "throw"; otherwise it
// hangs in the OpenCL runtime.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include <fstream>
#include <mutex>
#include <stdexcept>
#include <thread>

struct ZanzibarError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

std::mutex zanzibar_lock;

[[gnu::noinline]] void zanzibar_solve() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_event never =
      clCreateUserEvent(clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr), nullptr);
  std::ofstream(std::getenv("HANGTRAP_HEARTBEAT")) << "zanzibar-phase 1 within=1s\n";
  clWaitForEvents(1, &never);
}

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]).starts_with("throw"))
    throw ZanzibarError("zanzibar-what CL_OUT_OF_RESOURCES");
  const std::lock_guard held(zanzibar_lock);
  std::thread([] {
    ::prctl(PR_SET_NAME, "zanzibar-thread");
    zanzibar_lock.lock();
  }).detach();
  ::mkfifo("zanzibar.data", 0600);
  std::thread([] { ::getc(::fdopen(::open("zanzibar.data", O_RDWR), "r")); }).detach();
  zanzibar_solve();
}
