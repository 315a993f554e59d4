// A profiling tool that counts each rank's calls to MPI_Allreduce.
#include <mpi.h>
#include <stdio.h>

int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm) {
  static int call_count = 0;
  fprintf(stderr, "tool: call %d\n", ++call_count);
  return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}
