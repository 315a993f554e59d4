! A function prints while its caller's PRINT statement holds the lock of the unit.
program print_norm
  call mark_root_cause()
  print *, 'norm', compute_norm(2.0)
contains
  real function compute_norm(component)
    real, intent(in) :: component
    print *, 'component', component  ! root cause
    compute_norm = abs(component)
  end function
end program
