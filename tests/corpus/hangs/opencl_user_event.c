// A thread waits for an OpenCL event that nobody completes.
#include "../opencl_kernel.h"

static void* wait_for_gate(void* context) {
  cl_event gate = clCreateUserEvent(context, NULL);
  mark_root_cause();
  clWaitForEvents(1, &gate);  // root cause
  return NULL;
}

int main(void) {
  start_thread(wait_for_gate, create_launch("kernel void work(global int* flag) {}").context);
  BLOCK_FOREVER();
}
