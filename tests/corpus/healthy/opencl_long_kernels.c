// The host only ever waits in clFinish.
#include "../opencl_kernel.h"

int main(void) {
  const struct Launch launch = create_launch(
      "kernel void iterate(global int* out) { uint x = 1; for (uint i = 0; i < 200000000; ++i) x = x * x + "
      "i; "
      "*out = x; }");
  while (is_before_deadline()) {
    enqueue_kernel(launch, NULL);
    if (clFinish(launch.queue) != CL_SUCCESS) return 1;
  }
}
