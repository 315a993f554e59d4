#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "corpus.h"

struct Launch {
  cl_context context;
  cl_command_queue queue;
  cl_kernel kernel;
};

static inline void enqueue_kernel(struct Launch launch, const cl_event* dependency) {
  const size_t global_size = 1;
  clEnqueueNDRangeKernel(launch.queue, launch.kernel, 1, NULL, &global_size, NULL, dependency != NULL,
                         dependency, NULL);
}

/// `source` has one kernel, whose argument is a buffer of integers that are zero. With CORPUS_FILL_CACHE set,
/// this runs the kernel once with the first integer 1, for which it must terminate, and exits.
static inline struct Launch create_launch(const char* source) {
  int values[16] = {getenv("CORPUS_FILL_CACHE") != NULL};
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  if (clBuildProgram(program, 1, &device, "", NULL, NULL) != CL_SUCCESS) exit(1);
  struct Launch launch = {context, clCreateCommandQueue(context, device, 0, NULL), NULL};
  clCreateKernelsInProgram(program, 1, &launch.kernel, NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  clSetKernelArg(launch.kernel, 0, sizeof(cl_mem), &buffer);
  if (values[0]) {
    enqueue_kernel(launch, NULL);
    _exit(clFinish(launch.queue) != CL_SUCCESS);
  }
  puts("built");
  fflush(stdout);
  return launch;
}
