// The host finishes a queue before it completes the user event on which the queue's kernel depends.
#include "../opencl_kernel.h"

int main(void) {
  const struct Launch launch = create_launch("kernel void clear(global int* data) { *data = 0; }");
  cl_event input_ready = clCreateUserEvent(launch.context, NULL);
  enqueue_kernel(launch, &input_ready);
  mark_root_cause();
  clFinish(launch.queue);  // root cause
  clSetUserEventStatus(input_ready, CL_COMPLETE);
}
