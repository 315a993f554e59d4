// A kernel's loop counter steps over its limit. The runtime's workers inherit the name of the root-cause
// thread.
#include "../opencl_kernel.h"

int main(void) {
  mark_root_cause();
  const struct Launch launch = create_launch(
      "kernel void sum_pairs(volatile global uint* data) { for (uint i = data[0]; i != 7; i += 2) data[1] += "
      "i; }");
  prctl(PR_SET_NAME, "host");
  enqueue_kernel(launch, NULL);
  return clFinish(launch.queue) != CL_SUCCESS;
}
