#!/bin/sh
# One run of the soak test: appends itself to the ground-truth log, then executes line $run of the file "workloads".
run=$HANGTRAP_RUN

# With this timeout, no system load makes a healthy run look hung.
echo "healthy within=10m" >"$HANGTRAP_HEARTBEAT"
# TMPDIR is named after the session, and resume passes it on.
echo "$run $HANGTRAP_JOB ${TMPDIR##*/}" >>ground-truth

if [ -e pause ]; then
  echo "$run" >>paused
  while [ -e pause ]; do sleep 0.2; done
fi

hang_within() {
  echo "hanging within=$1" >"$HANGTRAP_HEARTBEAT"
  shift
  # The programs of the corpus pass their first run.
  unset HANGTRAP_RUN
  exec "$@"
}

block_in_driver() {
  : >"drivers/requests/$run"
  until [ -L "drivers/$run" ]; do sleep 0.05; done
  hang_within 2s stuck_client "$1" "drivers/$run"
}

fork_storm() {
  for _ in $(seq 50); do
    sleep 1000 &
    setsid sleep 1000 &
    (sleep 1000 &)
    (trap '' TERM && exec sleep 1000) &
  done
}

flood_output() {
  seq 1500000
}

eval "$(sed -n "$run{p;q}" workloads)"
