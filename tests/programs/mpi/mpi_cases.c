// MPI programs for four ranks. The first argument selects one.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, rank_count, next_rank, previous_rank;

static void read_input(void) {
  for (;;) pause();
}

static void receive_from(int peer, int tag, MPI_Comm communicator) {
  int value = 0;
  MPI_Recv(&value, 1, MPI_INT, peer, tag, communicator, MPI_STATUS_IGNORE);
}

static int sum_ranks(MPI_Comm communicator) {
  int sum = 0;
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, communicator);
  return sum;
}

static void mismatch_tags(void) {
  if (rank == 1) MPI_Send(&rank, 1, MPI_INT, 2, 7, MPI_COMM_WORLD);
  if (rank == 2) receive_from(1, 8, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void receive_in_cycle(void) {
  receive_from(next_rank, 5, MPI_COMM_WORLD);
}

static void skip_collective(void) {
  for (int step = 0; step < 6; ++step) sum_ranks(MPI_COMM_WORLD);
  if (rank == 3) read_input();
  sum_ranks(MPI_COMM_WORLD);
}

static void mismatch_collectives(void) {
  double values[3] = {0};
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Bcast(values, 3, MPI_DOUBLE, 2, MPI_COMM_WORLD);
  sum_ranks(MPI_COMM_WORLD);
}

/// Each half has its ranks in reverse order, so rank 0 of the odd half is rank 3 of the job.
static void hang_in_subcommunicator(void) {
  MPI_Comm half;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  sum_ranks(half);
  if (rank == 3) read_input();
  if (rank == 1) receive_from(0, 4, half);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void hang_in_intercommunicator(void) {
  MPI_Comm half, bridge;
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &bridge);
  if (rank == 3) read_input();
  if (rank == 0) receive_from(1, 4, bridge);
  MPI_Barrier(bridge);
}

/// Rank 3 stops exchanging. The others have received from their other neighbours, but remain in MPI_Waitall.
static void exchange_halos(void) {
  int values[2];
  MPI_Request requests[4];
  MPI_Status statuses[4];
  MPI_Recv_init(&values[0], 1, MPI_INT, previous_rank, 1, MPI_COMM_WORLD, &requests[0]);
  MPI_Recv_init(&values[1], 1, MPI_INT, next_rank, 2, MPI_COMM_WORLD, &requests[1]);
  for (int step = 0;; ++step) {
    if (rank == 3 && step == 10) read_input();
    MPI_Startall(2, requests);
    MPI_Isend(&rank, 1, MPI_INT, next_rank, 1, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&rank, 1, MPI_INT, previous_rank, 2, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
  }
}

static void poll_forever(void) {
  int value = 0, flag = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 3) read_input();
  if (rank == 0) MPI_Irecv(&value, 1, MPI_INT, 3, 9, MPI_COMM_WORLD, &request);
  if (rank == 2) MPI_Ibarrier(MPI_COMM_WORLD, &request);
  while (!flag) {
    if (rank == 1) MPI_Iprobe(MPI_ANY_SOURCE, 6, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    if (rank != 1) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    usleep(1000);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/// Communicates for 30 s without output.
static void run_silently(void) {
  const double end_time = MPI_Wtime() + 30;
  for (int is_running = 1; is_running; usleep(20000)) {
    is_running = MPI_Wtime() < end_time;
    MPI_Allreduce(MPI_IN_PLACE, &is_running, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  }
}

static void* exchange_on_thread(void* communicator_pointer) {
  enum { count = 5000 };
  MPI_Comm communicator = *(MPI_Comm*)communicator_pointer;
  int* values = calloc(count, sizeof *values);
  MPI_Request* requests = calloc(count, sizeof(MPI_Request));
  MPI_Status* statuses = calloc(count, sizeof *statuses);
  long sum = 0;
  for (int index = 0; index < count; ++index)
    MPI_Irecv(&values[index], 1, MPI_INT, rank, index, communicator, &requests[index]);
  for (int index = 0; index < count; ++index) MPI_Send(&index, 1, MPI_INT, rank, index, communicator);
  MPI_Waitall(count, requests, statuses);
  for (int index = 0; index < count; ++index) sum += values[index] + statuses[index].MPI_TAG;
  free(values), free(requests), free(statuses);
  return (void*)sum;
}

/// Prints results that depend on the outputs of many calls, including ones that exceed the recorder's tables.
static void print_results(void) {
  MPI_Comm copies[2];
  pthread_t threads[2];
  long sum = 0;
  for (int index = 0; index < 2; ++index) MPI_Comm_dup(MPI_COMM_WORLD, &copies[index]);
  for (int index = 0; index < 2; ++index)
    pthread_create(&threads[index], NULL, exchange_on_thread, &copies[index]);
  for (int index = 0; index < 2; ++index) {
    void* result = NULL;
    pthread_join(threads[index], &result);
    sum += (long)result;
    MPI_Comm_free(&copies[index]);
  }
  for (int index = 0; index < 1100; ++index) {
    MPI_Comm_dup(MPI_COMM_SELF, &copies[0]);
    sum += sum_ranks(copies[0]);
    MPI_Comm_free(&copies[0]);
  }
  int value = 0, is_cancelled = 0;
  MPI_Status status;
  MPI_Request request;
  MPI_Sendrecv(&rank, 1, MPI_INT, next_rank, 3, &value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
               MPI_COMM_WORLD, &status);
  sum += value + status.MPI_SOURCE + status.MPI_TAG;
  MPI_Send(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
  MPI_Irecv(&value, 1, MPI_INT, next_rank, 99, MPI_COMM_WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &is_cancelled);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int error_class = 0;
  MPI_Error_class(MPI_Send(&rank, 1, MPI_INT, 1 << 20, 0, MPI_COMM_WORLD), &error_class);
  sum += sum_ranks(MPI_COMM_WORLD);
  if (rank == 0)
    printf("sum %ld, cancelled %d, invalid rank %d\n", sum, is_cancelled, error_class == MPI_ERR_RANK);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {{"tags", mismatch_tags},
               {"cycle", receive_in_cycle},
               {"missing", skip_collective},
               {"mismatch", mismatch_collectives},
               {"split", hang_in_subcommunicator},
               {"bridge", hang_in_intercommunicator},
               {"halo", exchange_halos},
               {"poll", poll_forever},
               {"silent", run_silently},
               {"results", print_results}};
  if (argc != 2) return 2;
  int thread_level = 0;
  MPI_Init_thread(&argc, &argv, strcmp(argv[1], "results") == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &thread_level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
  next_rank = (rank + 1) % rank_count;
  previous_rank = (rank + rank_count - 1) % rank_count;
  if (rank == 0) puts("ready"), fflush(stdout);
  for (size_t index = 0; index < sizeof cases / sizeof *cases; ++index) {
    if (strcmp(argv[1], cases[index].name) == 0) cases[index].run();
  }
  return MPI_Finalize();
}
