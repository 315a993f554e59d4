// Prints the CPU time of MPI calls through the recorder and directly, which alternate in short batches.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <time.h>

enum { batch_count = 200, batch_size = 2000 };

/// dlsym does not find the recorder's functions, so it returns those of the MPI library.
#define SELECT(function) (is_recorded ? function : (__typeof__(&function))dlsym(RTLD_DEFAULT, #function))

static double read_cpu_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/// Returns the time per call.
static double measure_batch(int pattern, int is_recorded) {
  __typeof__(&MPI_Allreduce) allreduce = SELECT(MPI_Allreduce);
  __typeof__(&MPI_Irecv) irecv = SELECT(MPI_Irecv);
  __typeof__(&MPI_Send) send = SELECT(MPI_Send);
  __typeof__(&MPI_Wait) wait = SELECT(MPI_Wait);
  __typeof__(&MPI_Test) test = SELECT(MPI_Test);
  int input = 0, output = 0, flag = 0;
  MPI_Request request, polled_request;
  irecv(&output, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, &polled_request);
  const double start = read_cpu_nanoseconds();
  for (int index = 0; index < batch_size; ++index) {
    if (pattern == 0) {
      allreduce(&input, &output, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    } else if (pattern == 1) {
      test(&polled_request, &flag, MPI_STATUS_IGNORE);
    } else {
      irecv(&flag, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
      send(&input, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
      wait(&request, MPI_STATUS_IGNORE);
    }
  }
  const double duration = read_cpu_nanoseconds() - start;
  send(&input, 1, MPI_INT, 0, 1, MPI_COMM_WORLD);
  wait(&polled_request, MPI_STATUS_IGNORE);
  return duration / batch_size / (pattern == 2 ? 3 : 1);
}

/// With any argument, uses MPI_THREAD_MULTIPLE.
int main(int argc, char** argv) {
  int thread_level = 0;
  MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &thread_level);
  for (int pattern = 0; pattern < 3; ++pattern) {
    for (int batch = 0; batch < batch_count; ++batch) {
      const double plain = measure_batch(pattern, 0);
      printf("%d %f %f\n", pattern, plain, measure_batch(pattern, 1));
    }
  }
  return MPI_Finalize();
}
