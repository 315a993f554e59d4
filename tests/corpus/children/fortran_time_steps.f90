! Prints its time steps without flushing.
program write_time_steps
  logical, external :: is_before_deadline
  integer :: step = 0
  do while (is_before_deadline())
    step = step + 1
    write (*, *) 'time step', step
    call sleep_milliseconds(200)
  end do
end program
