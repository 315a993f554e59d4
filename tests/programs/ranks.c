// An MPI program in which the rank argv[2] deviates from the others in the way that argv[1] selects.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void wait_for_the_gpu(void) {
  cl_platform_id platform = NULL;
  cl_device_id device = NULL;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_event never = clCreateUserEvent(context, NULL);
  clEnqueueMarkerWithWaitList(queue, 1, &never, NULL);
  puts("ready"), fflush(stdout);
  clFinish(queue);
}

static void compute(void) {
  volatile unsigned long state = 1;
  for (const time_t end = time(NULL) + 8; time(NULL) < end;) {
    for (int turn = 0; turn < 1000000; ++turn) state = state * 6364136223846793005UL + 1;
  }
}

int main(int argc, char** argv) {
  int rank = 0;
  int sum = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char* way = rank == atoi(argv[2]) ? argv[1] : "";
  if (rank == 0) puts("started"), fflush(stdout);
  if (strcmp(way, "gpu") == 0) wait_for_the_gpu();
  if (strcmp(way, "compute") == 0) compute();
  if (strcmp(way, "sleep") == 0) puts("ready"), fflush(stdout), sleep(1000);
  if (strcmp(way, "receive") == 0)
    puts("ready"), fflush(stdout), MPI_Recv(&sum, 1, MPI_INT, 0, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return MPI_Finalize();
}
