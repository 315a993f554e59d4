// Serial stubs of MPI, as numerical libraries ship them. With HAS_PROFILING it is an MPI of an unknown ABI.
int MPI_Barrier(int communicator) {
  return communicator + 1;
}

#ifdef HAS_PROFILING
int PMPI_Comm_rank(int communicator, int* rank) {
  return *rank = communicator;
}
#endif

int call_barrier(void) {
  return MPI_Barrier(40) + 1;
}
