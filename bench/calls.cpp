// For each line on stdin, runs a loop of GPU calls and prints the nanoseconds per iteration.
//   bench-calls argument|poll|launch|level-zero|signal-store|signal-load ITERATIONS
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <chrono>
#include <iostream>
#include <string>

namespace {

template <class Iteration>
int measure_loop(long iteration_count, Iteration run_iteration) {
  for (std::string line; std::getline(std::cin, line);) {
    for (long index = 0; index < iteration_count / 10; ++index) run_iteration(index);
    const auto start = std::chrono::steady_clock::now();
    for (long index = 0; index < iteration_count; ++index) {
      if (run_iteration(index) != 0) return 1;
    }
    const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
    std::cout << elapsed.count() / static_cast<double>(iteration_count) << '\n' << std::flush;
  }
  return 0;
}

int measure_level_zero(long iteration_count) {
  void* loader = ::dlopen("libze_loader.so.1", RTLD_NOW);
  const auto start = reinterpret_cast<int (*)(unsigned)>(::dlsym(loader, "zeInit"));
  const auto count_drivers = reinterpret_cast<int (*)(unsigned*, void*)>(::dlsym(loader, "zeDriverGet"));
  const auto count_extensions =
      reinterpret_cast<int (*)(void*, unsigned*, void*)>(::dlsym(loader, "zeDriverGetExtensionProperties"));
  unsigned count = 1;
  void* driver = nullptr;
  if (start(0) != 0 || count_drivers(&count, &driver) != 0) return 1;
  return measure_loop(iteration_count, [&](long) { return count_extensions(driver, &count, nullptr); });
}

int measure_signal(bool is_load, long iteration_count) {
  void* runtime = ::dlopen("libhsa-runtime64.so.1", RTLD_NOW);
  const auto start = reinterpret_cast<int (*)()>(::dlsym(runtime, "hsa_init"));
  const auto create =
      reinterpret_cast<int (*)(long, unsigned, void*, void**)>(::dlsym(runtime, "hsa_signal_create"));
  const auto load = reinterpret_cast<long (*)(void*)>(::dlsym(runtime, "hsa_signal_load_scacquire"));
  const auto store = reinterpret_cast<void (*)(void*, long)>(::dlsym(runtime, "hsa_signal_store_screlease"));
  void* signal = nullptr;
  if (start() != 0 || create(1, 0, nullptr, &signal) != 0) return 1;
  if (is_load) return measure_loop(iteration_count, [&](long) { return load(signal) - 1; });
  return measure_loop(iteration_count, [&](long index) { return store(signal, index), 0; });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const std::string mode = argv[1];
  const long iteration_count = std::stol(argv[2]);
  if (mode == "level-zero") return measure_level_zero(iteration_count);
  if (mode.starts_with("signal-")) return measure_signal(mode == "signal-load", iteration_count);
  const char* source = "kernel void add(global int* out, int step) { out[get_global_id(0)] += step; }";
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, "", nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, "add", nullptr);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 4096, nullptr, nullptr);
  cl_event pending_event = clCreateUserEvent(context, nullptr);
  const size_t global_size = 256;
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  const auto set_step = [&](long index) {
    const auto step = static_cast<int>(index);
    return clSetKernelArg(kernel, 1, sizeof step, &step);
  };
  if (mode == "argument") return measure_loop(iteration_count, set_step);
  if (mode == "poll") {
    return measure_loop(iteration_count, [&, state = cl_int()](long) mutable {
      return clGetEventInfo(pending_event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr);
    });
  }
  return measure_loop(iteration_count, [&](long index) {
    set_step(index);
    const cl_int status =
        clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &global_size, nullptr, 0, nullptr, nullptr);
    return status != CL_SUCCESS || index % 100 != 99 ? status : clFinish(queue);
  });
}
