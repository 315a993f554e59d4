// Leaves an OpenCL queue in the state that its argument names.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static atomic_int is_compiled;

/// An uncached build can take longer than the test's --stall.
static void* report_compilation(void* unused) {
  for (int count = 1; !is_compiled; ++count) printf("compiling %d\n", count), fflush(stdout), usleep(200000);
  return unused;
}

static void CL_CALLBACK sleep_briefly(void* unused) {
  (void)unused;
  usleep(10000);
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  const char* source =
      "kernel void await_flag(volatile global int* flag, int expected) { while (*flag != expected); }";
  const size_t global_size[] = {4, 1};
  const size_t local_size[] = {2, 1};
  int value = 0;
  pthread_t reporter;
  pthread_create(&reporter, NULL, report_compilation, NULL);
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(
      context, device, strcmp(mode, "out-of-order") == 0 ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS) return 1;
  cl_kernel kernel = clCreateKernel(program, "await_flag", NULL);
  cl_mem flag = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof value, &value, NULL);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &flag);
  clSetKernelArg(kernel, 1, sizeof value, &value);
  clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global_size, local_size, 0, NULL, NULL);
  clFinish(queue);
  is_compiled = 1;
  pthread_join(reporter, NULL);

  if (strcmp(mode, "healthy") == 0) {
    for (int index = 0; index < 600; ++index) {
      if (clEnqueueNativeKernel(queue, sleep_briefly, &value, sizeof value, 0, NULL, NULL, 0, NULL, NULL) !=
          0)
        return 1;
    }
  } else if (strcmp(mode, "stuck") == 0) {
    value = 1;
    clSetKernelArg(kernel, 1, sizeof value, &value);
    clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global_size, local_size, 0, NULL, NULL);  // stuck launch
    // The queries overwrite the whole ring before hangtrap can read it, as they do on a loaded machine.
    const pid_t reader_pid =
        (pid_t)strtol(strstr(getenv("HANGTRAP_RECORD"), "/proc/") + strlen("/proc/"), NULL, 10);
    kill(reader_pid, SIGSTOP);
    for (int index = 0; index < 200000; ++index)
      clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, 4, &value, NULL);
    kill(reader_pid, SIGCONT);
  } else {
    cl_event gate = clCreateUserEvent(context, NULL);  // unset event
    clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global_size, local_size, 1, &gate, NULL);
    clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global_size, local_size, 0, NULL, NULL);
  }
  return clFinish(queue);
}
