// Copies unified shared memory with an extension function, and then waits for a second copy that depends on
// an unset user event.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>

int main(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_CPU, 1, &device, NULL) != CL_SUCCESS) return 2;
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_int (*copy)(cl_command_queue, cl_bool, void*, const void*, size_t, cl_uint, const cl_event*, cl_event*) =
      NULL;
  *(void**)&copy = clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueMemcpyINTEL");
  const int source = 42;
  int destination = 0;
  if (copy == NULL ||
      copy(queue, CL_TRUE, &destination, &source, sizeof source, 0, NULL, NULL) != CL_SUCCESS ||
      destination != source)
    return 3;
  cl_event gate = clCreateUserEvent(context, NULL);
  copy(queue, CL_FALSE, &destination, &source, sizeof source, 1, &gate, NULL);
  return clFinish(queue);
}
