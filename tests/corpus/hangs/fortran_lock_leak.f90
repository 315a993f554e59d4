! An early return leaves an OpenMP lock set, and the next call waits for it.
module mesh
  use omp_lib
  integer(omp_lock_kind) :: cell_lock
contains
  subroutine refine_cell(cell)
    integer, intent(in) :: cell
    call omp_set_lock(cell_lock)  ! root cause
    if (cell == 2) return
    call omp_unset_lock(cell_lock)
  end subroutine
end module

program refine_mesh
  use mesh
  integer :: cell
  call omp_init_lock(cell_lock)
  call mark_root_cause()
  do cell = 1, 4
    call refine_cell(cell)
  end do
end program
