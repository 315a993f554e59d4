! Rank 1 sends tag 7 in a duplicated communicator, and rank 2 waits for tag 8. BINDING selects the interface.
program mpi_tags
#if BINDING == 2008
  use mpi_f08
  implicit none
  type(MPI_Comm) :: copy
  type(MPI_Request) :: request
#else
#if BINDING == 90
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: copy, request
#endif
  integer :: rank, error
  double precision :: values(2) = 0

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, "ready"
  flush (6)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
  if (rank == 1) call MPI_Send(values, 2, MPI_DOUBLE_PRECISION, 2, 7, copy, error)
  if (rank == 2) then
    call MPI_Irecv(values, 2, MPI_DOUBLE_PRECISION, 1, 8, copy, request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
  end if
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program
