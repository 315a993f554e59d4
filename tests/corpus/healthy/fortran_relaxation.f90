! A silent iterative solver.
program relax_grid
  logical, external :: is_before_deadline
  real :: grid(100000) = 0
  grid(1) = 1
  do while (is_before_deadline())
    grid(2:99999) = (grid(1:99998) + grid(3:100000)) / 2
  end do
  print *, sum(grid)
end program
