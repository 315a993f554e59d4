! Newton's method for x**2 + 1 has no real root to converge to.
program find_root
  double precision, volatile :: x
  call mark_spinning_root_cause()
  x = 0.3d0
  do while (.not. abs(x * x + 1) < 1d-6); x = x - (x * x + 1) / (2 * x); end do  ! root cause
  print *, x
end program
