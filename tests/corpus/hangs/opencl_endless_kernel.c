// A kernel waits for a flag that nobody sets. The runtime's workers inherit the name of the root-cause
// thread.
#include "../opencl_kernel.h"

int main(void) {
  mark_root_cause();
  const struct Launch launch =
      create_launch("kernel void wait_for_flag(volatile global int* flag) { while (!*flag) {} }");
  prctl(PR_SET_NAME, "host");
  enqueue_kernel(launch, NULL);
  return clFinish(launch.queue) != CL_SUCCESS;
}
